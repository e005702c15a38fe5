import * as z from 'zod';

// The pages' content security policy forbids the code that zod would otherwise generate.
z.config({ jitless: true });
