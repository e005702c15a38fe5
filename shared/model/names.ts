import * as z from 'zod';

export const PROFILE_NAME_RULE = 'A profile name is 3 to 32 ASCII letters, digits and hyphens, such as Work.';

export const ProfileName = z.string().regex(/^[A-Za-z0-9-]{3,32}$/, PROFILE_NAME_RULE);
