// Where the user's own presets are kept: in the server's folder or, on a shared address, in this browser.
// Both kinds of shelf have `where`, `names`, `open`, `save`, `rename` and `remove`.
import { ask } from "../server.js";

const MAX_NAME_BYTES = 200; // as in the folder

/** `folder` is null when the server keeps no presets. */
export const shelfFor = (folder) => (folder === null ? browserShelf : folderShelf(folder));

const folderShelf = (folder) => ({
  where: `Kept as files in ${folder}`,
  names: () => ask("presets/own"),
  open: (name) => ask("presets/open", { name }),
  save: (name, preset, overwrite) => ask("presets/save", { name, preset, overwrite }),
  rename: (name, to) => ask("presets/rename", { name, to }),
  remove: (name) => ask("presets/delete", { name }),
});

// IndexedDB, as its transactions keep two tabs from both finding a name free, which localStorage cannot.
const browserShelf = {
  where:
    "Kept in this browser only, not on the server. Clearing this site's data removes them, so export what matters.",

  async names() {
    const names = await transact("readonly", (presets) => settled(presets.getAllKeys()));
    return names.sort((a, b) => a.localeCompare(b));
  },

  async open(name) {
    const preset = await transact("readonly", (presets) => existing(presets, name));
    return ask("presets/validate", { preset });
  },

  async save(typed, settings, overwrite) {
    const name = tidy(typed);
    const preset = await ask("presets/validate", { preset: settings });
    return transact("readwrite", async (presets) => {
      const taken = !overwrite && (await settled(presets.count(name))) > 0;
      if (!taken) presets.put(preset, name);
      return { taken };
    });
  },

  async rename(name, typed) {
    const to = tidy(typed);
    await transact("readwrite", async (presets) => {
      const preset = await existing(presets, name);
      if (to === name) return;
      if (await settled(presets.count(to)))
        throw new Error(`name: a preset is already saved as “${to}”. Choose another name, or replace it.`);
      presets.put(preset, to);
      presets.delete(name);
    });
  },

  remove: (name) => transact("readwrite", (presets) => void presets.delete(name)),
};

function tidy(typed) {
  const name = typed.normalize("NFC").trim();
  if (!name) throw new Error("name: it is empty. Type a name to save the preset under.");
  if (new Blob([name]).size > MAX_NAME_BYTES)
    throw new Error(`name: it is over the limit of ${MAX_NAME_BYTES} bytes. Shorten it.`);
  return name;
}

async function existing(presets, name) {
  const preset = await settled(presets.get(name));
  if (preset === undefined)
    throw new Error(`name: no preset is saved as “${name}” now. Another tab may have changed it.`);
  return preset;
}

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/** Gives what `work` returns, once all of its changes are stored. If one of them fails, none is made. */
async function transact(mode, work) {
  let database;
  try {
    const opening = indexedDB.open("logit-playground", 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore("presets");
    database = await settled(opening);
    const transaction = database.transaction("presets", mode, { durability: "strict" });
    const stored = new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    const [outcome] = await Promise.all([work(transaction.objectStore("presets")), stored]);
    return outcome;
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
    throw new Error(
      error.name === "QuotaExceededError"
        ? "This browser's storage is full, so nothing was changed. Delete a preset, or use Export to keep this one."
        : `This browser does not let the page keep presets (${error.name}). Use Export or Share to keep yours.`,
    );
  } finally {
    database?.close();
  }
}
