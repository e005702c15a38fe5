import { once } from 'node:events';
import net from 'node:net';

/** A TCP line to a loopback port, which a test can cut, or leave open but dead as a paused machine finds it. */
export async function startLine(port) {
  const pairs = new Set();
  const state = { isCut: false, bytes: 0, uploadRate: 0 };
  const server = net.createServer({ noDelay: true }, (near) => {
    if (state.isCut) return near.destroy();
    const far = net.connect({ port, host: '127.0.0.1', noDelay: true });
    const pair = { near, far, isDead: false, bytes: 0, backlog: Buffer.alloc(0) };
    pairs.add(pair);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      from.on('data', (chunk) => {
        pair.bytes += chunk.length;
        state.bytes += chunk.length;
        if (from === near && (state.uploadRate || pair.backlog.length > 0))
          pair.backlog = Buffer.concat([pair.backlog, chunk]);
        else if (!pair.isDead) to.write(chunk);
      });
      from
        .on('error', () => {})
        .on('close', () => {
          if (pair.isDead) return;
          pairs.delete(pair);
          to.end();
        });
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const trickle = setInterval(() => {
    for (const pair of pairs) {
      const part = pair.backlog.subarray(0, state.uploadRate / 10 || undefined);
      pair.backlog = pair.backlog.subarray(part.length);
      if (part.length > 0 && !pair.isDead) pair.far.write(part);
    }
  }, 100).unref();
  const cut = () => {
    state.isCut = true;
    for (const { near, far } of pairs) near.destroy() && far.destroy();
    pairs.clear();
  };
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    state,
    cut,
    /** In bytes a second. The line takes all that it is given at once, as a real one's buffers do. */
    slowUploads: (uploadRate) => Object.assign(state, { uploadRate }),
    mend: () => Object.assign(state, { isCut: false }),
    /** Only the connections that have carried so many bytes. */
    deaden: (bytes = 0) => {
      for (const pair of pairs) pair.isDead ||= pair.bytes >= bytes;
    },
    close: () => {
      cut();
      clearInterval(trickle);
      server.close();
    },
  };
}
