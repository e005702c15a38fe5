import { expect, test } from 'vitest';
import { finalReport } from '../../agent/control/status.ts';

const status = {
  pending: 0,
  saves: { problems: [] },
  notices: ['Not renewed.'],
  problems: ['No server.', 'Not renewed.'],
};

test('P8: run ends with each notice once, and with no other problem if nothing was lost', () => {
  expect(finalReport(status)).toEqual({ lines: ['Not renewed.'], isLost: false });
});

test.each([{ pending: 1 }, { saves: { failed: true } }, { hasUnsendable: true }])('D8: %j is a loss', (fields) => {
  const lines = ['Not renewed.', 'No server.', expect.stringMatching(/lost/)];
  expect(finalReport({ ...status, ...fields })).toEqual({ lines, isLost: true });
});
