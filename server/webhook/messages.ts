interface AboutProfile {
  owner: string;
  profile: string;
}

interface AboutRequest extends AboutProfile {
  id: string;
  host: string;
  reason: string;
  profileId: string;
  threadIds: string[];
}

/** An event names only the host of an address, since a path or a query can be a secret. */
export type WebhookEvent =
  | ({ type: 'sign_in.requested'; thread: string | null } & AboutRequest)
  | ({ type: 'sign_in.resolved'; outcome: 'signed_in' | 'done' | 'declined' } & AboutRequest)
  | ({ type: 'sign_in.expired'; host: string; profileId: string } & AboutProfile)
  | ({ type: 'profile.suggested'; id: string; threadId: string; thread: string | null } & AboutProfile);

const LOOK_ALIKES: Record<string, string> = { '<': '‹', '>': '›', '&': '＆', '@': '＠', '`': "'", '[': '(', ']': ')' };

/** A coding agent's text, as inline code in which no chat service finds a link, a mention or markup. */
function quoted(text: string): string {
  const inert = text.replace(/[<>&@`[\]]/g, (sign) => LOOK_ALIKES[sign] ?? '').replace(/\p{Cf}/gu, '');
  return `\`${inert.replace(/:\/\//g, ': //').replace(/(?<=\w)\.(?=[a-z]{2})/gi, '․')}\``;
}

const OUTCOMES = {
  signed_in: 'the profile is signed in',
  done: 'the owner says that it is done',
  declined: 'the owner declined',
};

function describe(event: WebhookEvent): { text: string; path: string } {
  const profile = `${event.owner}'s profile ${event.profile}`;
  const asker = 'thread' in event && event.thread ? `The thread ${quoted(event.thread)}` : 'A thread';
  switch (event.type) {
    case 'sign_in.requested': {
      const reason = event.reason && ` Its coding agent says: ${quoted(event.reason)}`;
      return {
        text: `A sign-in to ${event.host} is needed in ${profile}. ${asker} is waiting.${reason}`,
        path: requestPath(event.id),
      };
    }
    case 'sign_in.resolved':
      return {
        text: `The request for ${event.host} in ${profile} has ended: ${OUTCOMES[event.outcome]}.`,
        path: `/settings/profiles/${event.profileId}`,
      };
    case 'sign_in.expired':
      return {
        text: `The sign-in to ${event.host} in ${profile} has expired.`,
        path: `/settings/profiles/${event.profileId}`,
      };
    case 'profile.suggested':
      return {
        text: `${asker} suggests a new profile ${event.profile} to ${event.owner}.`,
        path: `/threads/${event.threadId}`,
      };
  }
}

export const requestPath = (id: string) => `/requests/${id}`;

/** A coding agent may paste the address that it is stuck at, and all of that but the origin can hold a token. */
const withOriginsOnly = (text: string) => text.replace(/https?:\/\/\S+/gi, (url) => URL.parse(url)?.origin ?? '…');

export function payloadOf(given: WebhookEvent, origin: string) {
  const event = 'reason' in given ? { ...given, reason: withOriginsOnly(given.reason) } : given;
  const { text, path } = describe(event);
  const link = origin + path;
  return { ...event, timestamp: new Date().toISOString(), link, text: `${text}\n${link}` };
}
