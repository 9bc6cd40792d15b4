// The calls to the server, and the login that they carry.

/** A call that the server turned down, or with status 0, one that did not reach it. */
class CallError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const NOT_LOGGED_IN = 401;
const SESSION_GONE = 410;

/** The user and token, kept where only this origin's tabs can read them. */
export const login = {
  get: () => JSON.parse(localStorage.getItem("login")),
  set: (value) => localStorage.setItem("login", JSON.stringify(value)),
  /** Set by the page: gets a new login when the token is refused. */
  renew: null,
};

export async function send(path, { authorization, body, keepalive } = {}) {
  const headers = {
    "Content-Type": "application/json",
    ...(authorization && { Authorization: authorization }),
  };
  const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), keepalive };
  const response = await fetch(`api/${path}`, request).catch(() => {
    throw new CallError(0, "The server cannot be reached.");
  });
  if (!response.ok)
    throw new CallError(response.status, (await response.text()).trim() || response.statusText);
  return response;
}

const bearer = () => `Bearer ${login.get()?.token}`;

async function call(path, body) {
  try {
    return await send(path, { authorization: bearer(), body });
  } catch (error) {
    if (error.status !== NOT_LOGGED_IN) throw error;
    await login.renew(error.message);
    return send(path, { authorization: bearer(), body });
  }
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ;) {
    const { value, done } = await reader.read().catch(() => {
      throw new CallError(0, "The connection to the server was lost.");
    });
    if (done) return;
    const lines = value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

/** A session on the server, which is opened when it is first needed. */
class Session {
  #opening = null;
  #id = null;

  /** If the session has ended, this fails, and the next call starts another. */
  async call(path, body) {
    try {
      this.#opening ??= call("open", {}).then((response) => response.json());
      this.#id = (await this.#opening).session;
      return await call(path, { session: this.#id, ...body });
    } catch (error) {
      if (error.status === SESSION_GONE || !this.#id) this.#opening = this.#id = null;
      throw error;
    }
  }

  /** The events of a script, as they happen. */
  async *run(sql) {
    yield* events(await this.call("run", { sql }));
  }

  close() {
    const body = { session: this.#id };
    // If this fails, the server closes the session once it has been idle for long enough.
    if (this.#id) send("close", { authorization: bearer(), body, keepalive: true }).catch(() => {});
    this.#opening = this.#id = null;
  }
}

export const isSessionGone = (error) => error.status === SESSION_GONE;

// Two sessions, so that no USE or SET in the SQL box changes what the page reads.
const viewer = new Session();
export const sqlBox = new Session();

export const closeSessions = () => [viewer, sqlBox].forEach((session) => session.close());
addEventListener("pagehide", closeSessions);

const retried = (attempt) =>
  attempt().catch((error) => (isSessionGone(error) ? attempt() : Promise.reject(error)));

export const cancel = (statement) => retried(() => viewer.call("cancel", { statement }));

/** The rows of one of the server's views, as objects. */
export async function read(name, parameters = {}) {
  const response = await retried(() => viewer.call("read", { view: { name, ...parameters } }));
  const { columns, rows } = await response.json();
  return rows.map((row) => toObject(columns, row));
}

function toObject(columns, row) {
  const value = (column, text) => (column.numeric && text !== null ? Number(text) : text);
  return Object.fromEntries(columns.map((column, index) => [column.name, value(column, row[index])]));
}
