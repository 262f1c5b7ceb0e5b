import { mount } from "./explorer.js";

async function ask(request) {
  const response = await fetch("fit", { method: "POST", body: JSON.stringify(request) });
  return response.ok ? response.json() : { error: await response.text() };
}

mount(document.querySelector("main"), await (await fetch("scenes")).json(), ask);
