/** Whether loopback hosts are the orb's own, and stay out of its profile (X3). */
export const keepsLoopback = ({ AMP_ORB }: NodeJS.ProcessEnv): boolean => AMP_ORB !== '0';

/** The environment for an orb that runs beside the person's own servers, where loopback syncs unless AMP_ORB=1. */
export function withLoopbackSync(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return { ...env, AMP_ORB: env.AMP_ORB === '1' ? '1' : '0' };
}
