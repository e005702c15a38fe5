import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import type { Services } from '../services.ts';
import type { App } from './app-type.ts';
import { allow } from './authentication.ts';
import type { OrbRegistry } from './orb-registry.ts';
import type { Sockets } from './sockets.ts';

const SECONDS = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10];

/** Labels come only from fixed sets, such as a route's pattern. A real path could contain a site's name (X2). */
export function metricsRoute(
  app: App,
  { store, rooms, log, failures }: Services,
  sockets: Sockets,
  orbRegistry: OrbRegistry,
): void {
  const registry = new Registry();
  const named = (name: string, help: string) => ({ name: `amp_profile_${name}`, help, registers: [registry] });
  const gauge = (name: string, help: string, read: () => number) =>
    new Gauge({
      ...named(name, help),
      collect() {
        this.set(read());
      },
    });
  gauge('sockets', 'Open WebSockets of every kind.', () => sockets.count);
  gauge('orbs', 'Connected orbs.', () => orbRegistry.size);
  gauge('open_profiles', 'Profiles in use on this node.', () => rooms.profileIds.length);
  new Counter({
    ...named('failures_total', 'Refusals and faults, by error code.'),
    labelNames: ['code'],
    collect() {
      this.reset();
      for (const [code, count] of failures) this.inc({ code }, count);
    },
  });

  const commits = new Counter(named('commits_total', 'Durable commits of a profile; one may hold several changes.'));
  const writes = new Histogram({
    ...named('write_seconds', 'Time to put one group of commits on disk.'),
    buckets: SECONDS,
  });
  store.sites.onWritten = (count, ms) => {
    commits.inc(count);
    writes.observe(ms / 1000);
  };

  const requests = new Histogram({
    ...named('request_seconds', 'HTTP requests.'),
    labelNames: ['route', 'status'],
    buckets: SECONDS,
  });
  app.addHook('onResponse', async ({ method, routeOptions: { url } }, { statusCode: status, elapsedTime }) => {
    const route = url ? `${method} ${url}` : 'unknown';
    requests.observe({ route, status }, elapsedTime / 1000);
    log[method === 'DELETE' || status >= 500 ? 'info' : 'debug'](
      { route, status, ms: Math.round(elapsedTime) },
      'request',
    );
  });

  let isScraped = false;
  app.get(
    '/metrics',
    { config: allow('admin'), schema: { summary: "This node's Prometheus metrics" } },
    async (_request, reply) => {
      // The default metrics wake the process 100 times a second, so they start only at the first scrape.
      if (!isScraped) collectDefaultMetrics({ register: registry });
      isScraped = true;
      return reply.type(registry.contentType).send(await registry.metrics());
    },
  );
}
