// Drafts are kept in the tab's own storage, so that they survive a reload and a visit to another view.

/** keptDraft is the place for one draft. @param {string} key */
export const keptDraft = (key) => ({
  /** @returns {any} */
  read: () => JSON.parse(sessionStorage.getItem(key) ?? "null"),
  /** @param {unknown} draft */
  write(draft) {
    try {
      sessionStorage.setItem(key, JSON.stringify(draft));
    } catch {
      sessionStorage.removeItem(key); // The draft is over the browser's quota, and an older one must not come back.
    }
  },
  forget: () => sessionStorage.removeItem(key),
});

export const forgetDrafts = () => sessionStorage.clear();
