import { expect, test } from 'vitest';
import { finalReport } from '../../agent/orb/status.ts';

test('P8: run ends with each notice once, and with other problems only if changes were lost', () => {
  const status = { saves: { problems: [] }, notices: ['Not renewed.'], problems: ['No server.', 'Not renewed.'] };
  expect(finalReport({ ...status, pending: 0 })).toEqual(['Not renewed.']);
  expect(finalReport({ ...status, pending: 1 })).toEqual(['Not renewed.', 'No server.', expect.stringMatching(/lost/)]);
});
