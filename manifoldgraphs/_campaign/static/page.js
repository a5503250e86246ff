// The screen as a page of its own, which talks to the server.
import { mount } from "./screen.js";

async function request(message) {
  const response = await fetch("api", { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(message) });
  return response.headers.get("Content-Type") === "application/json" ? response.json() : { error: await response.text() };
}

mount(document.body, request, {
  isPage: true,
  silence: "The server does not answer. Check your connection, or ask whoever started it to start it again.",
});
