const failure = (code) => Object.assign(new Error(code), { code, syscall: 'write' });

/** What goes wrong during one save or restore. A fault strikes after `stepsLeft` steps of the kind that it counts. */
export const faults = {
  kind: undefined,
  stepsLeft: 0,
  /** The process has died, so nothing that its code still does has any effect. */
  isDead: false,

  strikes(...kinds) {
    return kinds.includes(this.kind) && this.stepsLeft-- <= 0;
  },

  /** Call before each effect that would outlast the process. */
  mayCrash() {
    this.isDead ||= this.strikes('crash');
    if (this.isDead) throw failure('EDEAD');
  },
};

/** The inodes of the files that a restore has written and nobody has flushed. */
export const unflushed = new Set();
export const machine = { bootId: '' };

/** `node:fs` with faults. Nothing waits for the real disk. */
export function faultyFs(fs) {
  const withFaults =
    (call, ...fullKinds) =>
    (...args) => {
      const isLasting = args.some((arg) => typeof arg === 'string' && arg.startsWith('/') && !arg.includes('/scratch'));
      if (isLasting || faults.isDead) faults.mayCrash();
      if (faults.strikes(...fullKinds)) throw failure('ENOSPC');
      return call(...args);
    };
  const writeSync = (file, ...rest) => unflushed.add(fs.fstatSync(file).ino) && fs.writeSync(file, ...rest);
  const writeFileSync = (path, data, options) => fs.writeFileSync(path, data, { ...options, flush: false });
  return {
    ...fs,
    rmSync: withFaults(fs.rmSync),
    renameSync: withFaults(fs.renameSync),
    mkdirSync: withFaults(fs.mkdirSync),
    writeFileSync: withFaults(writeFileSync, 'full disk'),
    // A nearly full disk still takes the small state files.
    writeSync: withFaults(writeSync, 'full disk', 'nearly full disk'),
    copyFileSync: (from, to) => withFaults(() => fs.copyFileSync(from, to), 'full disk', 'nearly full disk')(),
    fdatasync: (file, done) => done(null, unflushed.delete(fs.fstatSync(file).ino)),
    statfsSync: () => ({ bavail: 2 ** 40, blocks: 2 ** 40, bsize: 1 }),
    readFileSync: (path, options) =>
      String(path).endsWith('/boot_id') ? machine.bootId : fs.readFileSync(path, options),
  };
}
