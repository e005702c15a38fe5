export const MAX_PROFILES = 500;
/** A live thread is one that is not archived. */
export const MAX_LIVE_THREADS = 10_000;
