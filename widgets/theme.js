/** JupyterLab, VS Code and Colab each announce their theme in their own way. */
function hostIsDark() {
  const { body, documentElement } = document;
  if (body.dataset.jpThemeLight) return body.dataset.jpThemeLight === "false";
  if (body.dataset.vscodeThemeKind) return !body.dataset.vscodeThemeKind.includes("light");
  if (documentElement.hasAttribute("theme")) return documentElement.getAttribute("theme") === "dark";
  return undefined;
}

/**
 * Keeps `root` in the host's theme, or else the system's.
 * @param {HTMLElement} root
 * @returns {() => void} Stops following.
 */
export function followTheme(root) {
  const apply = () => {
    const dark = hostIsDark();
    root.style.colorScheme = dark === undefined ? "light dark" : dark ? "dark" : "light";
  };
  const observer = new MutationObserver(apply);
  observer.observe(document.body, { attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"] });
  observer.observe(document.documentElement, { attributeFilter: ["theme"] });
  apply();
  return () => observer.disconnect();
}
