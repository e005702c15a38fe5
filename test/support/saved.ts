import { createHash, randomUUID } from 'node:crypto';
import { SaveApi } from '../../agent/saves/transfer/save-api.ts';
import { unitKey } from '../../shared/merge/units.ts';
import { siteData } from './units.ts';

const chunkIdOf = (text) => createHash('sha256').update(text).digest('hex');
const apiOf = (url, orb) => new SaveApi({ server: { url, token: orb.token }, profileId: orb.assignment.profile.id });

export async function getChunk(api, id) {
  let bytes;
  await api.getChunks([{ id }], (_, packed) => {
    bytes = packed;
  });
  return bytes;
}

/** Saves a site whose data is one chunk with this text, as a wire orb's thread. */
export async function saveSite(url, orb, site, text) {
  const [api, content] = [apiOf(url, orb), siteData(site, { chunk: chunkIdOf(text) })];
  await api.putChunk(chunkIdOf(text), Buffer.from(text));
  const changes = [{ key: unitKey(content), content, version: randomUUID(), bases: [''] }];
  await api.commit({ changes, lost: [] });
}

/** Whether the profile lists a save that uses the chunk with this text, and the chunk comes back whole. */
export async function hasSaved(url, orb, text) {
  const api = apiOf(url, orb);
  return (
    JSON.stringify(await api.units()).includes(chunkIdOf(text)) && String(await getChunk(api, chunkIdOf(text))) === text
  );
}
