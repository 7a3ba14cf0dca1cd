// The pages' addresses.

export function withQuery(path, values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
  return query.size ? `${path}?${query}` : path;
}

export const jobsLink = (filter) => withQuery("#/jobs", filter);

export const jobLink = (id) => `#/jobs/${id}`;

export const compareLink = (ids) => `#/compare/${ids.join(",")}`;

export const modelsLink = (page) => withQuery("#/models", { page });

export const modelLink = (name, version, page) => withQuery(`#/models/${name}`, { version, page });
