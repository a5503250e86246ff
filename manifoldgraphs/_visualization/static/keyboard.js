// A group of buttons takes one press of Tab, however many it has. The arrow keys move within it.
"use strict";

function arrowTarget(key, buttons, current) {
  const place = buttons.indexOf(current);
  if (key === "ArrowDown" || key === "ArrowRight") return buttons[place + 1];
  if (key === "ArrowUp" || key === "ArrowLeft") return buttons[place - 1];
  if (key === "Home") return buttons[0];
  if (key === "End") return buttons.at(-1);
  return undefined;
}

function makeOneTabStop(group) {
  const buttons = () => [...group.querySelectorAll("button")];
  const placeStop = () => {
    const all = buttons();
    const stop = all.find((button) => button === document.activeElement) ?? all[0];
    for (const button of all) button.tabIndex = button === stop ? 0 : -1;
  };
  new MutationObserver(placeStop).observe(group, { childList: true, subtree: true });
  group.addEventListener("focusin", placeStop);
  group.addEventListener("keydown", (event) => {
    if (event.altKey || event.target.tagName !== "BUTTON") return;
    const target = arrowTarget(event.key, buttons(), event.target);
    if (!target) return;
    event.preventDefault();
    target.focus();
  });
  placeStop();
}
