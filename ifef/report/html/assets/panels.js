// A subgroup's panel and an enlarged photo. The address says what is open, so each has a link and
// Back closes it: #panel-3 is a panel, and #panel-3~5 or #mistakes~5 the sixth photo in that place.

const shows = document.documentElement.classList;

function address() {
  const [id, photo] = location.hash.slice(1).split("~");
  return { id, place: document.getElementById(id), photo: photo ? Number(photo) : null };
}

function overlay(className, isWanted, wayOut) {
  const title = make("h2", { id: `${className}-title` });
  const body = make("div", { className: "body" });
  const head = make("div", { className: "title" }, title, button("Close", () => dialog.close()));
  const dialog = make("dialog", { className }, head, body);
  dialog.setAttribute("aria-labelledby", title.id);
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
  dialog.onclose = () => {
    if (dialog.open) return;
    // One that a link from elsewhere opened has no step in this page to go back to.
    if (isWanted()) dialog.trigger ? history.back() : location.replace(wayOut());
    dialog.trigger?.focus({ preventScroll: true });
    dialog.trigger = null;
  };
  return Object.assign(document.body.appendChild(dialog), { heading: title, body });
}

const wantsPanel = () => address().place instanceof HTMLTemplateElement;
const panel = overlay("panel", wantsPanel, () => "#~");
const viewer = overlay("viewer", () => address().photo !== null, () => (wantsPanel() ? `#${address().id}` : "#~"));
const photosIn = (place) => all(".photo", place instanceof HTMLTemplateElement ? panel : place);

// The factor that brings a dark photo's mean level up to a readable one.
function gain(image) {
  const canvas = make("canvas", { width: 16, height: 16 }).getContext("2d", { willReadFrequently: true });
  canvas.drawImage(image, 0, 0, 16, 16);
  const levels = canvas.getImageData(0, 0, 16, 16).data.filter((_, at) => at % 4 < 3);
  return Math.min(Math.max(100 / (levels.reduce((a, b) => a + b) / levels.length), 1), 8);
}

function addSwitches(within) {
  const photos = all(".photo > :first-child");
  const toggle = (name, text) => {
    const box = make("input", { type: "checkbox", name, checked: shows.contains(name) });
    box.onchange = () => {
      shows.toggle(name, box.checked);
      for (const other of all(`input[name=${name}]`)) other.checked = box.checked;
      for (const photo of [...photos, ...all(".photo > :first-child", panel)]) photo.style.setProperty("--gain", gain(photo));
    };
    return labelled(box, text);
  };
  for (const place of all("[data-switches]", within)) {
    const scope = place.closest("section, dialog");
    if (scope.querySelector(".photo")) place.append(toggle("brightened", "Brighten dark photos"));
    if (scope.querySelector(".gallery .saliency")) place.append(toggle("salient", "Show where the model looked"));
  }
}

function showPanel(template) {
  if (panel.open && panel.shown === template) return;
  panel.shown = template;
  panel.heading.textContent = template.dataset.title;
  panel.body.replaceChildren(template.content.cloneNode(true));
  for (const list of all("[data-rows]", panel)) {
    const copies = list.dataset.rows.split(" ").map((row) => document.getElementById(`row-${row}`).cloneNode(true));
    for (const copy of copies) copy.removeAttribute("id");
    const [figures, lines] = ["FIGURE", "TR"].map((name) => copies.filter((copy) => copy.tagName === name));
    list.append(make("div", { className: "gallery" }, ...figures));
    if (!lines.length) continue;
    if (figures.length) list.append(make("h3", {}, `${lines.length} more, for which the page has no photo`));
    const head = document.querySelector("#mistakes thead").cloneNode(true);
    const table = make("table", {}, head, make("tbody", {}, ...lines));
    list.append(make("div", { className: "scroll", tabIndex: 0, role: "group", ariaLabel: "Mistakes" }, table));
  }
  addSwitches(panel);
  all(".scroll", panel).forEach(markOverflow);
  if (!panel.open) panel.showModal();
  panel.scrollTop = 0;
}

function showPhoto(id, photos, at) {
  const images = all("img", photos[at]).map((image) => make("img", { src: image.src, alt: image.alt }));
  const value = shows.contains("brightened") ? gain(photos[at].firstChild) : 1;
  const light = make("input", { type: "range", min: 1, max: 8, step: 0.1, value });
  light.oninput = () => (images[0].style.filter = `brightness(${light.value})`);
  light.oninput();
  const step = (by) => location.replace(`#${id}~${(at + by + photos.length) % photos.length}`);
  const steps = [button("← Previous", () => step(-1)), button("Next →", () => step(1))];
  const focused = all(".controls button", viewer).indexOf(document.activeElement);
  viewer.onkeydown = ({ key, target }) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (by && target !== light) step(by);
  };
  viewer.heading.textContent = `Photo ${at + 1} of ${photos.length}`;
  viewer.body.replaceChildren(
    make("figure", {}, make("div", { className: "enlarged" }, ...images), photos[at].nextElementSibling.cloneNode(true)),
    make("div", { className: "controls" }, labelled("Brighten", light), ...(photos.length > 1 ? steps : [])),
  );
  if (!viewer.open) viewer.showModal();
  steps[focused]?.focus();
}

function followAddress() {
  const { id, place, photo } = address();
  if (wantsPanel()) showPanel(place);
  const photos = place && photo !== null ? photosIn(place) : [];
  if (photos[photo]) showPhoto(id, photos, photo);
  else viewer.close();
  if (!wantsPanel()) panel.close();
}

addEventListener("click", ({ target, ctrlKey, metaKey, shiftKey }) => {
  const [link, photo] = [target.closest("[data-opens]"), target.closest(".photo")];
  if (link && !(ctrlKey || metaKey || shiftKey)) panel.trigger = link;
  if (!photo) return;
  const place = panel.open ? panel.shown : photo.closest("section");
  viewer.trigger = photo;
  location.hash = `${place.id}~${photosIn(place).indexOf(photo)}`;
});
addEventListener("hashchange", followAddress);
addEventListener("DOMContentLoaded", followAddress);
addSwitches(document);
