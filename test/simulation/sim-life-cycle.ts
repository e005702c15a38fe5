import { LifeCycle } from '../../agent/orb/life-cycle.ts';
import { Conditions } from '../../agent/util/waiting.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';

// Models of everything around the real life cycle: the server, the disk, Chrome and saves. Time is vitest's fake clock.

const away = () => new ServiceError('unavailable', 'The server does not answer.');
export const sleep = (ms) => new Promise((done) => setTimeout(done, ms));

/** What outlives an agent. Broken rules are collected in `violations`, since the life cycle catches what is thrown. */
export class Machine {
  violations = [];
  faults = { isOffline: false, isDiskFull: false, losesAnswers: false, chromeFails: false, removalFails: false };
  /** `handIn` are the earlier profiles whose changes the server still accepts. */
  assignment = { profile: { id: 'work', name: 'work' }, generation: 1, handIn: [], readOnly: false };
  /** The folder of one profile: `{ id, queue, unsaved, isRestored }`, where the two lists hold writes. */
  folder;
  trash;
  /** The running Chrome: `{ folder, unheard, onLost }`. `unheard` are sign-ins that no agent has queued yet. */
  chrome;
  agent;
  /** The assignment in the orb's home. */
  remembered = this.assignment;
  counts = { uploaded: 0, switches: 0, losses: 0, adoptions: 0, failures: 0 };

  constructor(readonly random) {}

  check(holds, rule) {
    if (!holds) this.violations.push(rule);
  }

  accepts(id) {
    return [this.assignment.profile?.id, ...this.assignment.handIn].includes(id);
  }

  assign(id, { acceptsLastChanges = true } = {}) {
    const { profile, generation, handIn } = this.assignment;
    this.assignment = {
      ...this.assignment,
      profile: id && { id, name: id },
      generation: generation + 1,
      handIn: acceptsLastChanges ? [...handIn, ...(profile ? [profile.id] : [])] : [],
    };
  }

  write() {
    if (!this.chrome?.folder) return;
    this.chrome.unheard.push('sign-in');
    this.chrome.folder.unsaved.push('site data');
  }

  /** Sign-ins that no agent had queued die with the process, as they do in a real Chrome. */
  crashChrome() {
    const { chrome } = this;
    this.chrome = undefined;
    chrome?.onLost?.();
  }
}

export class SimAgent {
  isDead = false;
  conditions = new Conditions();
  /** The folder whose changes the user or the life cycle has given up. */
  discarded;
  incoming;
  lossesSeen = 0;
  interrupts = 0;
  lastReport;

  constructor(readonly machine) {
    this.uplink = this.makeUplink();
    this.profiles = this.makeProfiles();
    this.saves = this.makeSaves();
    this.launcher = this.makeLauncher();
    this.lifeCycle = new LifeCycle(this, ({ is }) => {
      if (is === 'failed') machine.counts.failures++;
      if (is === 'leaving') this.leaving = { since: Date.now(), mayUpload: this.profiles.mayUpload };
    });
    this.ticker = setInterval(() => this.exchange(), 150);
    this.adopted = this.lifeCycle.adopt();
  }

  log() {}

  /** The agent is killed, or has stopped. Work that it had begun never finishes. */
  die() {
    this.isDead = true;
    clearInterval(this.ticker);
    if (this.machine.chrome) this.machine.chrome.onLost = undefined;
  }

  /** Every piece of I/O takes a random time, during which anything may happen. */
  async io(maxMs = 300) {
    await sleep(this.machine.random() * maxMs);
    if (this.isDead) await new Promise(() => {});
  }

  /** One round of traffic on the sync socket. */
  exchange() {
    const { machine, uplink, incoming } = this;
    const { faults, folder, chrome } = machine;
    if (chrome?.onLost) folder?.queue.push(...chrome.unheard.splice(0));
    if (faults.isOffline) {
      uplink.state = { is: 'down', reason: away() };
    } else if (uplink.state.is !== 'up' || uplink.assignment !== machine.assignment) {
      uplink.state = { is: 'up' };
      machine.remembered = machine.assignment;
      this.lifeCycle.onAssignment();
    } else if (!faults.losesAnswers) {
      if (incoming) incoming.isComplete = true;
      if (folder && machine.accepts(folder.id)) machine.counts.uploaded += folder.queue.splice(0).length;
    }
    this.conditions.changed();
  }

  makeUplink() {
    const { machine } = this;
    return {
      state: { is: 'connecting' },
      movedAt: 0,
      get assignment() {
        return machine.remembered;
      },
      retry() {},
      send: (report) => {
        if (this.isDead) return;
        this.lastReport = report;
        const onDisk = [machine.folder, machine.trash].flatMap((folder) => folder?.id ?? []);
        machine.check(
          onDisk.every((id) => id === report.holds),
          'G2: the orb reported that a profile on its disk is gone',
        );
        machine.check(!report.ready || machine.chrome, 'The orb reported that it is ready with no Chrome');
      },
      choose: async ({ profile }) => {
        await this.io();
        if (machine.faults.isOffline) throw away();
        machine.assign(profile);
        if (machine.faults.losesAnswers) throw away();
        return machine.assignment;
      },
      leaveOffline: () => {
        // The real uplink tells the server at its next connection.
        machine.assign(null, { acceptsLastChanges: false });
        machine.remembered = machine.assignment;
        this.lifeCycle.onAssignment();
      },
    };
  }

  makeProfiles() {
    const agent = this;
    const { machine } = this;
    const assignedId = () => machine.remembered.profile?.id;
    return {
      hasIncompleteProfile: false,
      isUpToDate: true,
      get currentId() {
        return machine.folder?.id;
      },
      get incomingId() {
        return agent.incoming?.id;
      },
      get hasAssigned() {
        return machine.folder?.id === assignedId();
      },
      get isDiscarded() {
        return !!machine.folder && agent.discarded === machine.folder;
      },
      get mayUpload() {
        const { folder, remembered } = machine;
        return !!folder && !this.isDiscarded && [assignedId(), ...remembered.handIn].includes(folder.id);
      },
      get pending() {
        return machine.folder?.queue.length ?? 0;
      },
      get isIncomingComplete() {
        return !!agent.incoming?.isComplete;
      },
      get hasTrash() {
        return !!machine.trash;
      },
      watchPending() {
        return () => this.pending === 0;
      },
      applyAssignment() {
        if (agent.incoming?.id !== assignedId()) agent.incoming = undefined;
        if (assignedId() && !this.hasAssigned) agent.incoming ??= { id: assignedId() };
      },
      discard({ isByUser = false } = {}) {
        const { folder } = machine;
        if (folder && !this.isDiscarded && !isByUser) agent.checkLoss(folder, this.mayUpload);
        agent.discarded = folder;
        return () => {
          if (agent.discarded === folder) agent.discarded = undefined;
        };
      },
      storeIncoming() {
        if (!agent.incoming?.isComplete) return;
        const { id } = agent.incoming;
        agent.incoming = undefined;
        if (machine.faults.isDiskFull) throw new Error('ENOSPC');
        machine.check(!machine.folder && !machine.chrome, 'P4: a profile was stored into a folder that is in use');
        machine.folder = { id, queue: [], unsaved: [] };
        machine.counts.switches++;
      },
      async wipe() {
        await this.emptyTrash();
        machine.check(!machine.chrome, 'A folder was deleted under a running Chrome');
        [machine.trash, machine.folder] = [machine.folder, undefined];
        await this.emptyTrash();
      },
      async emptyTrash() {
        await agent.io(50);
        if (machine.trash && machine.faults.removalFails) throw new Error('EBUSY');
        machine.trash = undefined;
      },
    };
  }

  /** Called when the life cycle decides to delete a folder. */
  checkLoss({ queue, unsaved, hasFailedUnit }, mayUpload) {
    const { machine, lifeCycle } = this;
    const isCounted = lifeCycle.losses > this.lossesSeen;
    this.lossesSeen = lifeCycle.losses;
    const hadToSave = mayUpload || this.leaving?.mayUpload;
    const isLost = queue.length > 0 || (hadToSave && unsaved.length + (machine.chrome?.unheard.length ?? 0) > 0);
    machine.check(!isLost || isCounted, 'D8: changes were deleted, and the loss was not counted');
    if (!isLost) return;
    machine.counts.losses++;
    const hasWaitedOut = Date.now() - this.leaving?.since >= 10 * 60_000;
    // A switch does not wait for room on the disk.
    const isGivenUp = hasWaitedOut || (hasFailedUnit && queue.length === 0);
    machine.check(!mayUpload || isGivenUp, 'D2: changes were deleted while the server would still take them');
  }

  makeSaves() {
    const { machine } = this;
    const work = async () => {
      const { interrupts } = this;
      await this.io(2000);
      if (this.interrupts > interrupts) throw new Error('Interrupted');
      if (machine.faults.isOffline) throw away();
    };
    const save = async () => {
      if (!this.profiles.mayUpload) return;
      const { folder } = machine;
      const { unsaved, id } = folder;
      const count = unsaved.length;
      await work();
      if (machine.faults.losesAnswers || !machine.accepts(id)) throw away();
      folder.hasFailedUnit = count > 0 && machine.faults.isDiskFull;
      if (!folder.hasFailedUnit) unsaved.splice(0, count);
    };
    return {
      expect() {},
      stop() {},
      save,
      get unsavedUnit() {
        return machine.folder?.hasFailedUnit;
      },
      saveAll: () =>
        save().then(() => this.profiles.mayUpload && this.saves.unsavedUnit && Promise.reject(new Error('ENOSPC'))),
      saveAtStop: save,
      interrupt: async () => void this.interrupts++,
      restore: async () => {
        const { folder } = machine;
        machine.check(!machine.chrome, 'Site data was restored under a running Chrome');
        folder.isRestored = false;
        await work();
        if (machine.faults.isDiskFull) throw new Error('ENOSPC');
        folder.isRestored = true;
      },
    };
  }

  makeLauncher() {
    const { machine } = this;
    return {
      start: async () => {
        await this.io(1000);
        if (machine.faults.chromeFails) throw new Error('Chrome ended as it started.');
        machine.check(!machine.chrome, 'Two Chromes ran on one folder');
        machine.check(!machine.trash, 'G2: Chrome started while files of another profile were on the disk');
        machine.check(!machine.folder || machine.folder.isRestored, 'P2: Chrome started before its restore was done');
        machine.chrome = { folder: machine.folder, unheard: [] };
        return this.watch(machine.chrome);
      },
      adopt: async () => {
        await this.io();
        if (machine.chrome) machine.counts.adoptions++;
        return machine.chrome && this.watch(machine.chrome);
      },
      killOrphan: async () => {
        await this.io(50);
        machine.chrome = undefined;
      },
    };
  }

  watch(chrome) {
    const { machine } = this;
    const settle = async () => void chrome.folder?.queue.push(...chrome.unheard.splice(0));
    const end = async (isClean) => {
      await this.io();
      if (isClean) await settle();
      if (machine.chrome === chrome) machine.crashChrome();
    };
    return {
      lost: new Promise((done) => {
        chrome.onLost = done;
      }),
      get isConnected() {
        return machine.chrome === chrome;
      },
      settle,
      close: () => end(true),
      kill: () => end(false),
      release: async () => {
        chrome.onLost = undefined;
        await this.io();
      },
    };
  }
}
