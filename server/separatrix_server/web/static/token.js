// The token lasts as long as a tab does, and open tabs share it. A cookie would not do: it would
// also go to every other port of this host.

const KEY = "separatrix-token";
const tabs = new BroadcastChannel(KEY);

export const tokenChanges = new EventTarget();

export const currentToken = () => sessionStorage.getItem(KEY) ?? "";

function adopt(token) {
  if (token === currentToken()) return;
  sessionStorage.setItem(KEY, token);
  tokenChanges.dispatchEvent(new Event("change"));
}

/** An empty token signs every tab out. */
export function setToken(token) {
  adopt(token);
  tabs.postMessage({ token });
}

tabs.onmessage = ({ data }) => {
  if ("token" in data) adopt(data.token);
  else if (currentToken()) tabs.postMessage({ token: currentToken() });
};

if (!currentToken()) tabs.postMessage({});
