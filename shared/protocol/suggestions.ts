import * as z from 'zod';
import { ProfileName } from '../model/names.ts';

export const NewSuggestion = z.strictObject({ name: ProfileName });

/** An orb's request for a new profile (P6). */
export const Suggestion = z.object({
  id: z.string(),
  threadId: z.string(),
  /** Once approved, the name that the owner gave it. */
  name: z.string(),
  state: z.enum(['pending', 'approved', 'declined']),
});
export type Suggestion = z.infer<typeof Suggestion>;
export const SuggestionList = z.object({ suggestions: z.array(Suggestion) });

export const SuggestionAnswer = z.strictObject({ approve: z.boolean(), name: ProfileName.optional() });
export type SuggestionAnswer = z.infer<typeof SuggestionAnswer>;
