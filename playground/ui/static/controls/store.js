// The tab's preset. Editors change single keys of it, so what one cannot show is left as it was.

const UNDO_DEPTH = 20;
const ESSENTIAL = { select: "options", tools: "functions" }; // without it, the group is not in the preset

function recall() {
  for (const storage of [sessionStorage, localStorage]) {
    try {
      const preset = JSON.parse(storage.getItem("preset"));
      if (preset) return preset;
    } catch {
      // Damaged storage is the same as none.
    }
  }
  return null;
}

/** Announces `edit` after any change, `replace` when editors must redraw, and `model` when the model changes. */
class Store extends EventTarget {
  preset = recall();
  model = "";
  earlier = [];
  waiting = new Map(); // the other keys of such a group, by its place

  get(path) {
    return path.reduce((value, key) => value?.[key], this.preset);
  }

  /** `undefined` removes the key, and with it any group that is left empty. */
  set(path, value) {
    const put = (node, [key, ...rest]) => {
      const child = rest.length ? put(node?.[key], rest) : value;
      if (typeof key === "number") return Object.assign([...(node ?? [])], { [key]: child ?? {} });
      const copy = { ...(typeof node === "string" ? { text: node } : node), [key]: child };
      if (child === undefined) delete copy[key];
      return Object.keys(copy).length ? copy : undefined;
    };
    const [group, key] = [path.slice(0, -1), path.at(-1)];
    const essential = ESSENTIAL[group.at(-1)];
    if (essential) {
      const keys = put(this.get(group) ?? this.waiting.get(placeOf(group)), [key]);
      this.waiting.set(placeOf(group), keys);
      return this.set(group, keys?.[essential] === undefined ? undefined : keys);
    }
    this.preset = put(this.preset, path) ?? {};
    this.changed();
  }

  replace(preset, { undoable = true, by = null } = {}) {
    if (undoable) this.remember();
    this.preset = preset;
    this.waiting.clear();
    this.announce("replace");
    this.changed(by);
  }

  /** Makes the preset as it stands the one that Undo brings back. */
  remember() {
    if (this.preset) this.earlier = [...this.earlier, this.preset].slice(-UNDO_DEPTH);
  }

  addRules(key, rules) {
    this.replace({ ...this.preset, [key]: [...(this.preset[key] ?? []), ...rules] });
  }

  undo() {
    if (this.earlier.length) this.replace(this.earlier.pop(), { undoable: false });
  }

  changed(by = null) {
    this.unsaved = false;
    const text = JSON.stringify(this.preset);
    // A reload reads the tab's own copy; a new tab starts from the latest of any.
    for (const storage of [sessionStorage, localStorage]) {
      try {
        storage.setItem("preset", text);
      } catch {
        this.unsaved ||= storage === sessionStorage;
      }
    }
    this.announce("edit", by);
  }

  announce(type, detail = null) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  /** Calls `listener` now, and after each such event. */
  follow(type, listener) {
    this.addEventListener(type, ({ detail }) => listener(detail));
    listener(null);
  }
}

export const store = new Store();

/** `biases[0].when`, as the server names a place. */
export const placeOf = (path) =>
  path
    .map((key) => (typeof key === "number" ? `[${key}]` : `.${key}`))
    .join("")
    .slice(1);
