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

const authorization = () => (token.get() ? { Authorization: `Bearer ${token.get()}` } : {});
const noAnswer = (detail = "The service is not answering. Is it running?", status = 503) =>
  new Problem({ status, title: "No answer", detail });

function problemIn(status, text) {
  try {
    return new Problem(JSON.parse(text));
  } catch {
    return noAnswer(`The answer was HTTP ${status}.`, status); // from a proxy
  }
}

export async function request(path, { headers = {}, ...options } = {}) {
  const response = await fetch(path, { ...options, headers: { ...headers, ...authorization() } }).catch(() => {
    throw noAnswer();
  });
  if (response.ok) return response;
  throw problemIn(response.status, await response.text());
}

// POST a form, and give the answer's text. Unlike fetch, XMLHttpRequest tells how much has been sent.
export function sendForm(path, fields, onProgress) {
  return new Promise((resolve, reject) => {
    const sending = new XMLHttpRequest();
    sending.open("POST", path);
    for (const header of Object.entries(authorization())) sending.setRequestHeader(...header);
    sending.upload.onprogress = onProgress;
    sending.onerror = () => reject(noAnswer("The files could not be sent. If one has changed since, choose it again. Is the service running?"));
    sending.onload = () => (sending.status < 300 ? resolve(sending.response) : reject(problemIn(sending.status, sending.response)));
    sending.send(fields);
  });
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
