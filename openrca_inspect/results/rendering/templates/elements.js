// What the page's other scripts share. They run as one, in the order that page.py gives.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

// Text enters the page only through append, which never parses it.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const isUnscored = (attempt) => ["error", "missing"].includes(attempt.outcome);
const isSolved = (attempt) => attempt.score === 1;
const isLost = (attempt) => !isUnscored(attempt) && !isSolved(attempt);
const findingsOf = (attempt) => attempt.findings.map((number) => data.findings[number]);

function shade(attempt) {
  if (isUnscored(attempt)) return "error";
  if (isSolved(attempt)) return "full";
  return attempt.score > 0 ? "part" : "none";
}

const square = (attempt) => make("i", `key ${shade(attempt)}`);
const generatedMark = (item) => (item.generated ? [" ", make("span", "mark", "generated")] : []);

// A browser either breaks a word anywhere or lets a long name widen its column. So a name may
// break after its punctuation, and within a run of letters only if that is longer than any word.
const BREAK_AFTER = /(?<=[/_=,\\])(?=\S)|(?<=\p{L}[.:])(?=\p{L})/u;
const UNBROKEN = /.{0,24}?(?:[\s-]|$)|.{16}/gsu;

function allowBreaks(element) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  for (const text of texts.filter((node) => /\S{13}/.test(node.data))) {
    const pieces = text.data.split(BREAK_AFTER).flatMap((piece) => piece.match(UNBROKEN));
    text.replaceWith(...pieces.filter(Boolean).flatMap((piece) => [piece, make("wbr", "")]));
  }
}
