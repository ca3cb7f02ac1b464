// Requests to the service. The token travels in a header: a cookie would go to every other port of this host too.

const KEY = "steadyfit token";

export const token = {
  get: () => localStorage.getItem(KEY),
  set: (secret) => localStorage.setItem(KEY, secret),
  forget: () => localStorage.removeItem(KEY),
  onChangeElsewhere: (act) => addEventListener("storage", (event) => [KEY, null].includes(event.key) && act()),
};

export class Problem extends Error {
  constructor({ status, title, code, detail }) {
    super(detail);
    Object.assign(this, { status, title, code });
  }
}

export async function request(path, { headers = {}, ...options } = {}) {
  const authorization = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const response = await fetch(path, { ...options, headers: { ...headers, ...authorization } }).catch(() => {
    throw new Problem({ status: 503, title: "No answer", detail: "The service is not answering. Is it running?" });
  });
  if (response.ok) return response;
  const fromProxy = { status: response.status, title: "No answer", detail: `The answer was HTTP ${response.status}.` };
  throw new Problem(await response.json().catch(() => fromProxy));
}

export async function download(path) {
  const response = await request(path);
  const link = document.createElement("a");
  link.download = response.headers.get("Content-Disposition").match(/filename="(.*)"/)[1];
  // As plain bytes, since a browser would open a blob of HTML with the rights of this page.
  link.href = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
