// The screen as a page of its own, which talks to the server.
import { mount } from "./screen.js";

async function request(message) {
  const response = await fetch("api", { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(message) });
  if (response.headers.get("Content-Type")?.startsWith("text/plain")) return { error: await response.text() };
  return response.json(); // A proxy's own page of error fails here, and so counts as silence.
}

mount(document.body, request, {
  isPage: true,
  silence: "The server does not answer. Check your connection, or ask whoever started it to start it again.",
});
