/** The user's client. It is loaded on demand, since the schemas behind it take longer to load than `status` runs. */
export async function owner() {
  return (await import('../config/login.ts')).userClient();
}
