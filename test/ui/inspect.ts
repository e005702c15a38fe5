import axe from 'axe-core';
import { expect } from 'vitest';

const NARROW = { width: 375, height: 740 };

/**
 * Checks what the page shows now: light and wide, then dark and narrow. With SCREENSHOTS set to a folder, it also
 * leaves a picture of each there.
 */
export async function inspect(page, name) {
  const wide = page.viewportSize();
  if (!(await page.evaluate(() => 'axe' in window))) await page.evaluate(axe.source);
  for (const [colorScheme, size] of [
    ['light', wide],
    ['dark', NARROW],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(size);
    // The second look differs only in colours and sizes.
    const rules = colorScheme === 'dark' ? { runOnly: ['color-contrast', 'scrollable-region-focusable'] } : {};
    const { violations } = await page.evaluate(
      (rules) => window.axe.run({ resultTypes: ['violations'], ...rules }),
      rules,
    );
    const serious = violations.filter(({ impact }) => ['serious', 'critical'].includes(impact));
    expect(serious.map(({ id, nodes }) => `${name}, ${colorScheme}: ${id} at ${nodes[0].html}`)).toEqual([]);
    expect(await page.evaluate(() => document.documentElement.scrollWidth), name).toBeLessThanOrEqual(size.width);
    const { SCREENSHOTS } = process.env;
    if (SCREENSHOTS)
      await page.screenshot({ path: `${SCREENSHOTS}/${name}-${colorScheme}.png`, animations: 'disabled' });
  }
  await page.emulateMedia({ colorScheme: 'light' });
  await page.setViewportSize(wide);
}

/** Opens a menu and picks an entry at each level. */
export async function pick(page, menu, ...labels) {
  await page.getByRole('button', { name: menu }).click();
  for (const label of labels)
    await page.locator('[role^=menuitem]:not(.back)', { hasText: new RegExp(`^${label}`) }).click();
}

export const press = (scope, name) => scope.getByRole('button', { name, exact: true }).click();
export const sees = (scope, text) => scope.getByText(text).first().waitFor();
