import { parse } from 'csv-parse/browser/esm/sync';
import { hostOfUrl } from '../model/site.ts';
import { Password } from '../protocol/saves.ts';
import { type Imported, UnreadableFile } from './imported.ts';

/** What password managers call each column, in lower case and without spaces or underscores. */
const COLUMNS = {
  address: /^(?:url|uri|website|origin|hostname|loginuri)$/,
  user: /^(?:username|user|login|account|loginusername)$/,
  password: /^(?:password|loginpassword)$/,
  note: /^(?:notes?|comments?)$/,
  realm: /^httprealm$/,
  unkept: /^(?:logintotp|totp|otpauth|fields)$/,
};
const REQUIRED = ['address', 'user', 'password'] as const;
const DELIMITERS = [',', ';', '\t', '|'];
const LINE_END = /\r\n?|\n/;
const LINES_ABOVE_HEADER = 20;
const [FORM, BASIC_AUTHENTICATION] = [0, 1];

interface Header {
  /** The number of lines above the header. */
  line: number;
  delimiter: string;
  /** A space follows each delimiter, and is no part of the next cell. */
  isSpaced: boolean;
  names: string[];
}

const indexesOf = (names: string[], column: keyof typeof COLUMNS) =>
  names.flatMap((name, index) => (COLUMNS[column].test(name) ? index : []));

/** Whether a space follows a line's delimiters. A delimiter before a quoted or empty cell is no evidence either way. */
function spacingOf(line: string, delimiter: string): 'spaced' | 'tight' | 'mixed' | 'unknown' {
  const cells = line
    .trimEnd()
    .replace(/"[^"]*"/g, '"')
    .split(delimiter)
    .slice(1);
  const isSpaced = cells.some((cell) => cell.startsWith(' '));
  const isTight = cells.some((cell) => /^[^ "]/.test(cell));
  if (isSpaced) return isTight ? 'mixed' : 'spaced';
  return isTight ? 'tight' : 'unknown';
}

/** A spreadsheet may have put a title above the header, and another separator in it. */
export function findHeader(start: string): Header | undefined {
  for (const [line, text] of start.split(LINE_END, LINES_ABOVE_HEADER + 1).entries()) {
    for (const delimiter of DELIMITERS) {
      const names = text.split(delimiter).map((name) => name.toLowerCase().replace(/[\s"_-]/g, ''));
      if (!REQUIRED.every((column) => indexesOf(names, column).length > 0)) continue;
      // A password is never trimmed, so only the header can tell that a space belongs to the separator.
      const isSpaced = spacingOf(text, delimiter) === 'spaced';
      return { line, delimiter, isSpaced, names };
    }
  }
  return undefined;
}

/** Yields each record after the header with its first line. `onBroken` gets the line of an unclosed quote. */
function* recordsOf(text: string, { line: above, delimiter, isSpaced }: Header, onBroken: (line: number) => void) {
  const body = text.replace(new RegExp(`^(?:[^\\r\\n]*(?:\\r\\n?|\\n|$)){${above + 1}}`), '');
  let isBroken = false;
  const records = parse(body, {
    delimiter: isSpaced ? [`${delimiter} `, delimiter] : delimiter,
    info: true,
    record_delimiter: ['\r\n', '\n', '\r'],
    relax_column_count: true,
    relax_quotes: true,
    skip_records_with_error: true,
    on_skip: () => {
      isBroken = true;
      return undefined;
    },
  }) as unknown as { record: string[]; info: { bytes: number } }[];
  let line = above + 2;
  // The parser's own `raw` text leaves out the space of a delimiter.
  const [bytes, decoder] = [new TextEncoder().encode(body), new TextDecoder()];
  let start = 0;
  for (const { record: cells, info } of records) {
    const raw = decoder.decode(bytes.subarray(start, info.bytes));
    start = info.bytes;
    yield { line, cells, spacing: spacingOf(raw, delimiter) };
    line += cells.join(' ').split(LINE_END).length;
  }
  if (isBroken) onBroken(line);
}

/** A bare host means HTTPS. An app's address has its own scheme, and must not be mistaken for a host. */
function webAddress(given: string): URL | undefined {
  const address = given.trim().replace(/^https?:/i, (scheme) => scheme.toLowerCase());
  const url = /^[\p{L}\d-]+(?:\.[\p{L}\d-]+)+(?::\d+)?(?:[/?#]|$)/u.test(address) ? `https://${address}` : address;
  return hostOfUrl(url) ? new URL(url) : undefined;
}

export function readPasswordCsv(text: string, header: Header): Imported {
  const { names } = header;
  const doubled = REQUIRED.find((column) => indexesOf(names, column).length > 1);
  if (doubled)
    throw new UnreadableFile(`Line ${header.line + 1} has two columns for the ${doubled}; remove one of them.`);
  const imported: Imported = { format: 'password-csv', items: [], passwords: [], skipped: [] };
  const skip = (what: string, reason: string) => imported.skipped.push({ what, reason });
  const isBitwarden = names.includes('loginuri');

  for (const { line, cells, spacing } of recordsOf(text, header, (at) =>
    skip(`line ${at} and all after it`, 'a quote is never closed'),
  )) {
    const cell = (column: keyof typeof COLUMNS) =>
      indexesOf(names, column)
        .map((index) => cells[index])
        .find(Boolean) ?? '';
    const isHeaderAgain = findHeader(cells.join(header.delimiter))?.names.join() === names.join();
    if (cells.every((each) => each.trim() === '') || isHeaderAgain) continue;
    // Bitwarden lists all of a login's addresses in one cell.
    const given = isBitwarden
      ? cell('address')
          .replaceAll('"', '')
          .split(/,(?=\s*(?:[a-z]+:\/\/|[\w-]+\.[a-z]))/i)
      : [cell('address')];
    const urls = given.flatMap((address) => webAddress(address) ?? []);
    const realm = cell('realm');
    const logins = urls.map(({ origin, pathname }) => ({
      kind: 'password',
      ...{ realm: `${origin}/${realm}`, url: origin + pathname, scheme: realm ? BASIC_AUTHENTICATION : FORM },
      ...{ username: cell('user'), password: cell('password'), note: cell('note') },
    }));
    const { data } = Password.array().safeParse(logins);

    if (cells.slice(names.length).some(Boolean)) skip(`line ${line}`, 'it has more cells than the header');
    else if (spacing === (header.isSpaced ? 'mixed' : 'spaced'))
      skip(`line ${line}`, 'its separators are not spaced like those of the header, so its cells need quotes');
    else if (urls.length === 0) skip(`line ${line}`, 'it has no web address');
    else if (cell('password') === '') skip(`line ${line}`, 'it has no password');
    else if (!data) skip(`line ${line}`, 'a cell is longer than 65,536 characters');
    else {
      imported.passwords.push(...data);
      if (cell('unkept'))
        skip(`the one-time code or custom fields on line ${line}`, 'Chrome keeps only the password and the note');
    }
  }
  return imported;
}
