use tui_input::Input;

/// Words that a row must all hold, in any letter case.
#[derive(Default)]
pub struct Filter {
    pub input: Input,
    pub is_typing: bool,
}

impl Filter {
    pub fn is_set(&self) -> bool {
        !self.input.value().trim().is_empty()
    }

    pub fn passes(&self, text: impl FnOnce() -> String) -> bool {
        !self.is_set() || {
            let text = text().to_lowercase();
            self.input.value().to_lowercase().split_whitespace().all(|word| text.contains(word))
        }
    }
}
