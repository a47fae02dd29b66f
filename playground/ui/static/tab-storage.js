// @ts-check

/** @returns {Record<string, string>} */
function allowed() {
  try {
    return sessionStorage;
  } catch {
    return {}; // a frame on another site, or a browser that blocks site data
  }
}

/** Texts by key, which outlive a reload of this tab where the browser allows that. */
export const tabStorage = allowed();
