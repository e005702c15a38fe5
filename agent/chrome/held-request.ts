/** A page's request that Chrome holds until the agent lets it go. */
export interface HeldRequest {
  id: string;
  url: string;
  method: string;
  headers: Record<string, string>;
  body?: string;
  /** The page or worker that made it. */
  pageUrl: string;
}

export type RequestParts = Pick<HeldRequest, 'url' | 'headers' | 'body'>;

/**
 * How much the agent wants to hear of an answer. The page gets nothing until a body has been read, and one of unknown
 * length may be a stream, so `sized-body` leaves that out.
 */
export type Follow = 'status' | 'sized-body' | 'body';

export type RequestDecision =
  { id: string; do: 'send'; changed?: Partial<RequestParts>; follow?: Follow } | { id: string; do: 'fail' };

/** What the site said to a request that was held. The body is there only if it is short text. */
export interface Answer {
  status: number;
  headers: [name: string, value: string][];
  body?: string;
}

/** Which requests of a site's pages Chrome holds for the agent to look at. */
export interface HoldRule {
  /** Holding slows a page's load, so it begins only afterwards where nothing suggests a single-use token. */
  whileLoading: boolean;
  /** The learned addresses, which are held beside those of the usual shapes. */
  addresses: string[];
}
