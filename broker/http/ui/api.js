// The management API. The login is kept for this tab alone, and no cookie exists that another site could ride on.

export const session = {
  user: null,
  has: (tag) => session.user.tags.includes(tag) || session.user.tags.includes("administrator"),
  exists: () => sessionStorage.getItem("login") !== null,
  begin(name, password) {
    sessionStorage.setItem("login", btoa(String.fromCharCode(...new TextEncoder().encode(`${name}:${password}`))));
  },
  end: () => sessionStorage.removeItem("login"),
};

// A template tag that escapes what is put into a path.
export const path = (pieces, ...names) => String.raw({ raw: pieces }, ...names.map(encodeURIComponent));

export async function request(method, url, body) {
  // The browser would resolve them, however they are escaped, and the request would reach something else.
  if (/\/\.\.?([/?]|$)/.test(url)) throw new Error('A browser cannot ask for the names "." and "..". Use the API.');
  const headers = { Authorization: `Basic ${sessionStorage.getItem("login")}`, "X-Requested-With": "fetch" };
  const options = { method, headers, credentials: "omit", body: body && JSON.stringify(body) };
  const response = await fetch(`api/${url}`, options).catch(() => {
    throw new Error("This node does not answer. If it is down, any other node serves the same pages.");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  const reason = answer?.reason ?? response.statusText;
  throw new Error(reason === "Not Found" ? "This does not exist, or no longer does." : reason);
}

export const get = (url) => request("GET", url);
