import { expect, test } from 'vitest';
import * as z from 'zod';
import { fingerprint } from '../../shared/model/fingerprint.ts';
import { DesktopMessage, ViewerMessage } from '../../shared/protocol/desktop.ts';
import { OrbMessage, PROTOCOL_VERSION, ServerMessage } from '../../shared/protocol/sync.ts';

/** When this test fails, raise PROTOCOL_VERSION and add a line. A released version's line never changes. */
const FORMATS = {
  1: '6ec0f164354bdc7bbfdc9e9e56703ae3',
  2: '5c21dbd21268de31642cec9c0be3a3a8',
};

test('D6: the wire format changes only with the protocol version', () => {
  const schemas = [OrbMessage, ServerMessage, ViewerMessage, DesktopMessage].map((schema) => z.toJSONSchema(schema));
  expect(fingerprint(JSON.stringify(schemas))).toBe(FORMATS[PROTOCOL_VERSION]);
});
