// An attachment is {name, picture} with a data URI, or {name, text}.
import { button, element } from "./dom.js";

const PICTURE_TYPES = ["image/jpeg", "image/png", "image/webp"];
const MAX_PICTURE_MIB = 20;
const MAX_TEXT_MIB = 1;
const ENCODING_OF_BOM = { "255,254": "utf-16le", "254,255": "utf-16be" };

function dataUri(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: () => reject(reader.error) });
    reader.readAsDataURL(file);
  });
}

// Null if the bytes are not text.
function decode(bytes) {
  try {
    const text = new TextDecoder(ENCODING_OF_BOM[bytes.subarray(0, 2)] ?? "utf-8", { fatal: true }).decode(bytes);
    return text.includes("\0") ? null : text.replace(/\r\n?/g, "\n");
  } catch {
    return null;
  }
}

export async function readAttachment(file) {
  const { name } = file;
  const isPicture = PICTURE_TYPES.includes(file.type);
  const limit = isPicture ? MAX_PICTURE_MIB : MAX_TEXT_MIB;
  if (file.size > limit << 20)
    throw new Error(`${name} is too large. A JPEG, PNG or WebP picture may have ${MAX_PICTURE_MIB} MiB, and a text ${MAX_TEXT_MIB} MiB.`);
  if (isPicture) return { name, picture: await dataUri(file) };
  const text = decode(new Uint8Array(await file.arrayBuffer()));
  if (text === null) throw new Error(`${name} is neither a JPEG, PNG or WebP picture nor text in UTF-8 or UTF-16.`);
  return { name, text };
}

// With a button for it if there is a `remove`.
export function showAttachment({ name, picture }, remove) {
  const shown = picture ? element("img", [], { src: picture, alt: name }) : name;
  return element("span", [shown, ...(remove ? [button("×", remove, { ariaLabel: `Remove ${name}` })] : [])]);
}

// The text files, each in a fence that it cannot close, and then the question.
export function questionText({ text, attachments }) {
  const files = attachments.filter((each) => !each.picture).map((file) => {
    const fence = (file.text.match(/`{3,}/g) ?? []).reduce((a, b) => (b.length > a.length ? b : a), "``") + "`";
    return `${file.name}:\n${fence}\n${file.text.replace(/\n$/, "")}\n${fence}\n\n`;
  });
  return files.join("") + text;
}

export function questionContent(question) {
  const pictures = question.attachments.filter((each) => each.picture);
  const parts = pictures.map(({ picture }) => ({ type: "image_url", image_url: { url: picture } }));
  return parts.length ? [...parts, { type: "text", text: questionText(question) }] : questionText(question);
}
