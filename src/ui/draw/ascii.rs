//! The ASCII mode. It works on the finished picture, so nothing can slip past it.

use ratatui::buffer::Buffer;

const LIKENESSES: [(&str, char); 17] = [
    ("▁", '_'),
    ("▂·…", '.'),
    ("▃─–", '-'),
    ("▄▅━", '='),
    ("▆╭╮╰╯├└┤┴", '+'),
    ("▇█┃", '#'),
    ("│", '|'),
    ("▸→►", '>'),
    ("←◂", '<'),
    ("↑▲", '^'),
    ("↓▼▾", 'v'),
    ("●•", '*'),
    ("×", 'x'),
    ("°\u{a0}", ' '),
    ("╱", '/'),
    ("■", '#'),
    ("○", 'o'),
];

pub fn flatten(buffer: &mut Buffer) {
    for cell in buffer.content.iter_mut().filter(|cell| !cell.symbol().is_ascii()) {
        let likeness = match cell.symbol().chars().next() {
            Some('\u{2800}'..='\u{28ff}') => Some('*'),
            first => LIKENESSES
                .iter()
                .find(|(from, _)| first.is_some_and(|c| from.contains(c)))
                .map(|l| l.1),
        };
        cell.set_char(likeness.unwrap_or('?'));
    }
}
