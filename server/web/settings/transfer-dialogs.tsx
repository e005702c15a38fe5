import { useState } from 'preact/hooks';
import type { Profile } from '../../../shared/client/index.ts';
import { importInto } from '../../../shared/formats/import-into.ts';
import { assertImportable } from '../../../shared/formats/imported.ts';
import { readImport } from '../../../shared/formats/read-import.ts';
import { describeImport, describeSkipped } from '../../../shared/formats/report.ts';
import { type ExportFormat, writeExport } from '../../../shared/formats/write-export.ts';
import { describeSharedDomains } from '../../../shared/model/named-host.ts';
import type { Skipped } from '../../../shared/protocol/transfers.ts';
import { api } from '../lib/api.ts';
import { Dialog, openDialog } from '../ui/dialog.tsx';

/** Long enough for the browser to have begun the download. */
const DOWNLOAD_MS = 60_000;

function useSitesField() {
  const [text, setText] = useState('');
  const field = (
    <label class="field">
      Only these sites
      <input
        placeholder="All sites"
        spellcheck={false}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
    </label>
  );
  return [text.split(/[\s,]+/).filter(Boolean), field] as const;
}

function showResult(title: string, summary: string, skipped: readonly Skipped[]): void {
  const [heading, ...lines] = describeSkipped(skipped);
  openDialog(
    <Dialog title={title} action="Done" cancel={null}>
      <p>{summary}</p>
      {heading && <p>{heading}</p>}
      {heading && (
        <ul class="skipped">
          {lines.map((line) => (
            <li key={line}>{line}</li>
          ))}
        </ul>
      )}
    </Dialog>,
  );
}

/** The file is parsed in the browser, so the sites that the user leaves out never reach the server (H2). */
export function ImportDialog({ profile }: { profile: Profile }) {
  const [file, setFile] = useState<File>();
  const [sites, sitesField] = useSitesField();
  const send = async () => {
    if (!file) throw new Error('No file is chosen; choose one first.');
    assertImportable(file.size);
    const imported = readImport(new Uint8Array(await file.arrayBuffer()), { sites, now: Date.now() });
    const report = await importInto(api, profile.id, imported);
    showResult(
      'Import finished',
      `${describeImport(report)} ${describeSharedDomains(imported.sharedDomains ?? [])}`,
      report.skipped,
    );
  };
  return (
    <Dialog title={`Import into ${profile.name}`} action="Import" onSubmit={send}>
      <p>
        Playwright or agent-browser state, cookies.txt, cookie JSON, or a password CSV. A sign-in in it replaces that
        host's.
      </p>
      <label class="field">
        File
        <input type="file" onChange={(event) => setFile(event.currentTarget.files?.[0])} />
      </label>
      {sitesField}
    </Dialog>
  );
}

export function ExportDialog({ profile }: { profile: Profile }) {
  const [format, setFormat] = useState<ExportFormat>('playwright');
  const [sites, sitesField] = useSitesField();
  const download = async () => {
    const { text, skipped, sharedDomains } = writeExport(await api.exportItems(profile.id), format, sites);
    const name = format === 'playwright' ? `${profile.name}-state.json` : `${profile.name}-cookies.txt`;
    const href = URL.createObjectURL(new Blob([text]));
    Object.assign(document.createElement('a'), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
    if (skipped.length + sharedDomains.length > 0)
      showResult('Export finished', `Downloaded ${name}. ${describeSharedDomains(sharedDomains)}`, skipped);
  };
  return (
    <Dialog title={`Export ${profile.name}`} action="Export" onSubmit={download}>
      <p>The file signs in whoever has it, and cannot be recalled. It holds no passwords.</p>
      <label class="field">
        Format
        <select value={format} onChange={(event) => setFormat(event.currentTarget.value as ExportFormat)}>
          <option value="playwright">Playwright state: cookies and local storage</option>
          <option value="cookies.txt">cookies.txt: cookies only</option>
        </select>
      </label>
      {sitesField}
    </Dialog>
  );
}
