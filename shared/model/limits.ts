/** Sizes are in characters. Chrome gives an origin 10 MiB of local storage, so no real item is larger than this. */
export const MAX_ITEM_SIZE = 11 * 2 ** 20;
export const MAX_SITE_SIZE = 64 * 2 ** 20;
export const MAX_PROFILE_SIZE = 512 * 2 ** 20;
export const MAX_SITES = 20_000;
/** Sites that hold only the record of their sign-outs. They do not count toward `MAX_SITES`. */
export const MAX_EMPTY_SITES = 20_000;
/** Non-credential cookies per site. Chrome has the same limit. */
export const MAX_PLAIN_COOKIES = 180;

/** Added to the size of each item, which also bounds the number of items in a site. */
export const ITEM_OVERHEAD = 100;

/** A change or a snapshot is cut into parts of this size; one item may exceed it. */
export const PART_SIZE = 2 * 2 ** 20;

/** JSON escapes a control character as six bytes, and the largest item must still fit. */
export const MAX_MESSAGE_BYTES = 80 * 2 ** 20;

/** How long an orb may go on uploading unsent changes to a profile that its thread has left (X1). */
export const FINAL_UPLOAD_MS = 10 * 60_000;
