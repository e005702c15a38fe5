const RESOURCES = [
  ['svg', 'image/svg+xml', '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><circle r="4"/></svg>'],
  ['js', 'text/javascript', 'window.count = (window.count ?? 0) + 1'],
  ['css', 'text/css', 'body { margin: 1px }'],
];

/** Gives the site a page at /heavy with 100 images, scripts and style sheets. */
export function serveHeavyPage(site) {
  const resource = (at) =>
    [`<img src="/${at}.svg">`, `<script src="/${at}.js"></script>`, `<link rel="stylesheet" href="/${at}.css">`][
      at % 3
    ];
  const html = Array.from({ length: 100 }, (_, at) => resource(at)).join('');
  site.route('/heavy', (_request, response) => response.setHeader('content-type', 'text/html').end(html));
  for (let at = 0; at < 100; at++)
    for (const [ending, type, body] of RESOURCES)
      site.route(`/${at}.${ending}`, (_request, response) =>
        response.setHeader('content-type', type).setHeader('cache-control', 'no-store').end(body),
      );
}

/** Milliseconds until the load event, by the page's own clock. */
export async function timeLoad(page, url) {
  await page.goto(url);
  return page.evaluate(() => performance.getEntriesByType('navigation')[0].loadEventStart);
}
