import * as greeting from "./greeting.js";

function show({ text }) {
  document.querySelector("h1").textContent = text;
}

show(greeting);
import.meta.hot.accept("./greeting.js", show);
