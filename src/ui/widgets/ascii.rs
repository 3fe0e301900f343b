//! The ASCII mode. It converts the finished screen, so no widget has to know of it.

use ratatui::buffer::Buffer;

pub fn flatten(buffer: &mut Buffer) {
    for cell in buffer.content.iter_mut().filter(|cell| !cell.symbol().is_ascii()) {
        cell.set_char(cell.symbol().chars().next().map_or('?', to_ascii));
    }
}

fn to_ascii(symbol: char) -> char {
    match symbol {
        '▁' => '_',
        '▂' | '·' | '…' => '.',
        '▃' | '─' | '–' => '-',
        '▄' | '▅' | '━' => '=',
        '▆' | '╭' | '╮' | '╰' | '╯' | '├' | '└' | '┤' | '┴' => '+',
        '│' => '|',
        '▸' | '→' | '►' | '≥' => '>',
        '←' | '◂' | '≤' => '<',
        '↑' | '▲' => '^',
        '↓' | '▼' | '▾' => 'v',
        '×' => 'x',
        '≈' => '~',
        '°' | '\u{a0}' => ' ',
        '╱' => '/',
        '○' => 'o',
        '▇' | '█' | '┃' | '■' => '#',
        // The range is braille.
        '●' | '•' | '\u{2800}'..='\u{28ff}' => '*',
        _ => '?',
    }
}
