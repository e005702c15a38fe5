import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { CDPSession, Connection } from 'puppeteer-core';
import { Failure } from '../util/failure.ts';
import { within } from '../util/waiting.ts';
import { openHidden, run, whenDisconnected } from './cdp.ts';
import { loginFormOf } from './login-form-script.ts';
import { watchPage } from './page-script.ts';
import { STORAGE_PAGE_PATH } from './storage-page.ts';
import { type Report, watch } from './watcher-script.ts';

const LOAD_TIMEOUT_MS = 30_000;

const PAGE_SCRIPT = 'page.js';
const WEB_PAGES = ['http://*/*', 'https://*/*'];

const MANIFEST = {
  manifest_version: 3,
  name: 'amp-profile',
  version: '1',
  permissions: ['cookies', 'webRequest', 'scripting'],
  host_permissions: WEB_PAGES,
  content_scripts: [
    {
      matches: WEB_PAGES,
      exclude_globs: [`*${STORAGE_PAGE_PATH}*`],
      js: [PAGE_SCRIPT],
      run_at: 'document_start',
      all_frames: true,
    },
  ],
  incognito: 'not_allowed',
};

/** CDP has no cookie event, so an extension with one empty page lends us Chrome's own. It also puts a
 * script into pages, which reports their login forms. Returns its ID. */
export async function loadExtension(cdp: Connection, folder: string): Promise<string> {
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, 'manifest.json'), JSON.stringify(MANIFEST));
  await writeFile(join(folder, 'watcher.html'), '<!doctype html>');
  await writeFile(join(folder, PAGE_SCRIPT), `(${watchPage})(${loginFormOf})`);
  try {
    const { id } = await cdp.send('Extensions.loadUnpacked', { path: folder });
    // With extensions switched off, Chrome gives an ID and loads nothing. Not every Chrome can list them.
    const loaded = await cdp.send('Extensions.getExtensions').catch(() => undefined);
    if (loaded?.extensions.every((extension) => extension.id !== id)) throw new Error('not loaded');
    return id;
  } catch {
    throw new Failure(
      'Chrome refused the extension through which cookies are watched; use a current Chrome or Chromium, with no flag or policy that forbids extensions.',
    );
  }
}

/** The extension's hidden page, which reports cookie changes and responses in the order in which they happen. */
export class Watcher {
  /** Resolves when the page has crashed or been closed. */
  readonly lost: Promise<void>;

  private constructor(readonly session: CDPSession) {
    this.lost = new Promise((resolve) => {
      session.on('Inspector.targetCrashed', () => resolve());
      whenDisconnected(session, resolve);
    });
  }

  static async open(cdp: Connection, extensionId: string, onReport: (report: Report) => void): Promise<Watcher> {
    const origin = `chrome-extension://${extensionId}`;
    const { session } = await openHidden(cdp, `${origin}/watcher.html`);
    const watcher = new Watcher(session);
    const loaded = new Promise((resolve) => {
      session.on('Runtime.executionContextCreated', async ({ context }) => {
        if (context.origin === origin) resolve(true);
        else if ((await run(session, () => location.protocol).catch(() => '')) === 'chrome-error:') resolve(false);
      });
    });
    session.on('Runtime.bindingCalled', ({ payload }) => onReport(JSON.parse(payload)));
    await Promise.all([session.send('Runtime.enable'), session.send('Runtime.addBinding', { name: 'report' })]);
    if (!(await within(LOAD_TIMEOUT_MS, loaded))) {
      throw new Failure(
        'Chrome did not load the extension through which cookies are watched; remove any flag or policy that forbids extensions.',
      );
    }
    await run(session, watch, STORAGE_PAGE_PATH, PAGE_SCRIPT);
    return watcher;
  }

  /** Afterwards, every cookie change and response from before the call has been reported. */
  async catchUp(): Promise<void> {
    await this.session.send('Runtime.evaluate', { expression: 'roundTrip()', awaitPromise: true });
  }
}
