import { expect, test } from 'vitest';
import { runCommand } from '../support/orb.ts';

test.each(['agent', 'none'])('P10: off Linux, %s refuses and names the image', async (command) => {
  const onMac = "--import=data:text/javascript,Object.defineProperty(process,'platform',{value:'darwin'})";
  expect(await runCommand([command], { NODE_OPTIONS: onMac })).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('amp-profile-orb'),
  });
});
