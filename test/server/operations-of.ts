let serial = 0;

/** The least that a JSON schema accepts. */
export function leastOf(schema) {
  if (schema.enum ?? schema.anyOf ?? schema.oneOf)
    return schema.enum?.[0] ?? leastOf((schema.anyOf ?? schema.oneOf)[0]);
  if (schema.type === 'object')
    return Object.fromEntries((schema.required ?? []).map((name) => [name, leastOf(schema.properties[name])]));
  return { array: [], string: `name-${++serial}`, boolean: true, integer: 1, number: 1 }[schema.type] ?? null;
}

/** Every operation in a server's OpenAPI document, each with a body that it takes. */
export async function operationsOf(server) {
  const { paths } = await (await fetch(`${server.url}/openapi.json`)).json();
  return Object.entries(paths).flatMap(([path, byMethod]) =>
    Object.entries(byMethod).map(([verb, operation]) => {
      const method = verb.toUpperCase();
      const [type, { schema } = {}] = Object.entries(operation.requestBody?.content ?? {})[0] ?? [];
      const sample =
        type === 'application/json'
          ? { type, body: JSON.stringify(leastOf(schema)) }
          : type
            ? { type, body: 'bytes' }
            : {};
      return { ...operation, method, path, name: `${method} ${path}`, schema, sample };
    }),
  );
}
