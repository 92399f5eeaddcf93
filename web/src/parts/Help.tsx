import { shortcuts } from "../state/keys";
import { IconButton } from "./Icon";

export function Help() {
  return (
    <div id="help" popover="auto">
      <div class="bar">
        <h2>Finding your way</h2>
        <IconButton icon="close" label="Close" popovertarget="help" />
      </div>
      <p>
        Drag across the strip at the top to pick a time, or open an incident. Drag along the time axis to move the cursor: the table shows
        the pods as they were then. Drag the lanes to move the window, and pinch or hold <kbd>Ctrl</kbd> and scroll to zoom.
      </p>
      <dl>
        {shortcuts.map(([does, keys]) => (
          <div key={does}>
            <dt>{does}</dt>
            <dd>
              {Object.keys(keys).map((key) => (
                <kbd key={key}>{key}</kbd>
              ))}
            </dd>
          </div>
        ))}
      </dl>
      <p class="faint">
        <a href="openapi.json">HTTP API</a> · <a href="page/licenses.txt">Licences</a>
      </p>
    </div>
  );
}
