// The list of all masks, with its search and filters. A mask's position is its place by risk.
class MaskList {
  // The browser lays out only the groups that are in view, so 10,000 rows cost little.
  static GROUP = 100;

  constructor(element, rows, onChoice) {
    Object.assign(this, { element, rows, order: [], buttons: new Map(), current: null });
    element.onclick = ({ target }) => {
      const button = target.closest("button");
      if (button) onChoice(Number(button.value));
    };
  }

  // Lists those of `positions` that match. The current mask is listed whether it matches or not.
  filter(positions, { text, status, category }) {
    const words = text.toLowerCase().split(/\s+/);
    this.matches = position => {
      const row = this.rows[position], about = `${row.image}, ${row.object} ${row.category}`.toLowerCase();
      return (!status || row.status === status) && (category === null || row.category === category) &&
        words.every(word => about.includes(word));
    };
    this.positions = positions.includes(this.current) || this.current === null ? positions : [this.current, ...positions];
    this.order = this.positions.filter(each => each === this.current || this.matches(each));
    this.buttons.clear();
    const groups = [];
    for (let start = 0; start < this.order.length; start += MaskList.GROUP) {
      const group = document.createElement("ol"), members = this.order.slice(start, start + MaskList.GROUP);
      group.style.setProperty("--rows", members.length);
      group.append(...members.map(each => this.item(each)));
      groups.push(group);
    }
    this.element.replaceChildren(...groups);
    this.choose(this.current);
  }

  item(position) {
    const [item, button, rank, clipped, name, status] =
      ["li", "button", "span", "span", "bdi", "span"].map(tag => document.createElement(tag));
    const row = this.rows[position];
    button.value = position;
    button.tabIndex = -1;
    rank.textContent = `${position + 1}. `;
    button.title = name.textContent = `${row.image}, ${row.object} (${row.category})`;
    status.textContent = status.className = row.status;
    clipped.append(name);
    button.append(rank, clipped, status);
    item.append(button);
    this.buttons.set(position, button);
    return item;
  }

  // Rows are changed in place, so that the one with the focus keeps it.
  setStatus(position, status) {
    this.rows[position].status = status;
    const label = this.buttons.get(position)?.lastChild;
    if (label) label.textContent = label.className = status;
  }

  choose(position) {
    const [before, button] = [this.current, position].map(each => this.buttons.get(each));
    this.current = position;
    for (const [each, isCurrent] of [[before, false], [button, true]]) {
      each?.setAttribute("aria-current", isCurrent);
      each?.setAttribute("tabindex", isCurrent ? 0 : -1);
    }
    if (!button) return;
    // Only the list scrolls. On a phone, `scrollIntoView` would move the photo off the screen.
    const [list, row] = [this.element, button].map(each => each.getBoundingClientRect());
    if (row.top < list.top || row.bottom > list.bottom) this.element.scrollTop += row.top - list.top - list.height / 3;
  }

  // Gives the unchecked masks that are listed, from the current one on and then from the top.
  unchecked() {
    const start = this.order.indexOf(this.current) + 1;
    return [...this.order.slice(start), ...this.order.slice(0, start)].filter(each => this.rows[each].status === "unchecked");
  }
}
