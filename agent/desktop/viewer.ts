import { once } from 'node:events';
import WebSocket from 'ws';
import { MAX_DESKTOP_MESSAGE_BYTES, ViewerMessage } from '../../shared/protocol/desktop.ts';
import { connect } from '../chrome/cdp.ts';
import type { Chrome } from '../chrome/chrome.ts';
import { blockDevTools } from './devtools-block.ts';
import { Frames } from './frames.ts';
import { Tabs } from './tabs.ts';
import { unawaited } from './unawaited.ts';

/** The server pings more often than this, so a socket that is silent for so long died in a pause. */
const SILENCE_MS = 60_000;
const REFRESH_MS = 400;
/** The view is sent at least this often, so that the viewer can tell a still page from a dead link. */
const REPEAT_MS = 2000;
const HANDSHAKE_MS = 10_000;

/**
 * Serves one viewer until either it or this Chrome is gone. Its socket and its connection to Chrome are its own, so
 * that no frame ever waits in front of a sign-in.
 */
export async function serveViewer(url: string, token: string, chrome: Chrome): Promise<void> {
  const cdp = await connect(chrome.cdp.url());
  const headers = { authorization: `Bearer ${token}` };
  const socket = new WebSocket(url, {
    headers,
    handshakeTimeout: HANDSHAKE_MS,
    maxPayload: MAX_DESKTOP_MESSAGE_BYTES,
    perMessageDeflate: false,
  });
  const end = () => socket.terminate();
  const silence = setTimeout(end, SILENCE_MS);
  const closed = new Promise((resolve) => socket.once('close', resolve));
  const send = (data: string | Buffer) =>
    socket.bufferedAmount > MAX_DESKTOP_MESSAGE_BYTES ? end() : socket.send(data);
  const frames = new Frames(send);
  let last = { text: '', sentAt: 0 };
  const tabs = new Tabs(cdp, {
    onFrame: (base64) => frames.offer(base64),
    onView: (view) => {
      const text = JSON.stringify(view);
      if (text === last.text && Date.now() - last.sentAt < REPEAT_MS) return;
      last = { text, sentAt: Date.now() };
      send(text);
    },
    onMessage: (message) => send(JSON.stringify(message)),
  });
  const started = once(socket, 'open')
    .then(() => blockDevTools(cdp))
    .then(() => tabs.start());

  socket.on('error', end).on('ping', () => silence.refresh());
  socket.on('message', (data) => {
    try {
      const message = ViewerMessage.parse(JSON.parse(String(data)));
      if (message.type === 'seen') frames.seen();
      else unawaited(started.then(() => tabs.perform(message)));
    } catch {
      end();
    }
  });
  let refreshing: NodeJS.Timeout | undefined;
  try {
    await started;
    refreshing = setInterval(() => unawaited(tabs.refresh()), REFRESH_MS);
    await Promise.race([closed, chrome.disconnected]);
  } finally {
    clearTimeout(silence);
    clearInterval(refreshing);
    frames.stop();
    cdp.dispose();
    end();
  }
}
