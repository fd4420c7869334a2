//! Key patterns, such as `customer:{customerId}:orders`.

/// Literal text with placeholders between. There is one more literal than there are placeholders.
#[derive(Debug)]
pub(crate) struct Pattern {
    literals: Vec<String>,
    pub placeholders: Vec<String>,
}

impl Pattern {
    /// `None` if the braces do not pair up around names. `prefix` is taken literally.
    pub fn parse(prefix: &str, text: &str) -> Option<Self> {
        let mut parts = text.split('{');
        let (mut literals, mut placeholders) = (vec![parts.next()?.to_owned()], Vec::new());
        for part in parts {
            let (name, literal) = part.split_once('}').filter(|(name, _)| !name.is_empty())?;
            placeholders.push(name.to_owned());
            literals.push(literal.to_owned());
        }
        let paired = literals.iter().all(|literal| !literal.contains('}'));
        literals[0].insert_str(0, prefix);
        paired.then_some(Self { literals, placeholders })
    }

    /// The key, unless a placeholder has no value.
    pub fn fill<'a>(&self, value: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
        let mut key = self.literals[0].clone();
        for (name, literal) in self.placeholders.iter().zip(&self.literals[1..]) {
            key.extend([value(name)?, literal]);
        }
        Some(key)
    }

    /// For `SCAN … MATCH`.
    pub fn glob(&self) -> String {
        let escape = |character| r"*?[]\".contains(character).then_some('\\').into_iter().chain([character]);
        let literals = self.literals.iter().map(|literal| literal.chars().flat_map(escape).collect());
        literals.collect::<Vec<String>>().join("*")
    }

    /// The text before the first placeholder, and after the last.
    pub fn ends(&self) -> (&str, &str) {
        (&self.literals[0], &self.literals[self.placeholders.len()])
    }

    /// Whether some key fits both this pattern, which has one placeholder, and the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        let ((start, end), (other_start, other_end)) = (self.ends(), other.ends());
        if other.placeholders.is_empty() {
            return other_start.strip_prefix(start).is_some_and(|rest| rest.ends_with(end));
        }
        (start.starts_with(other_start) || other_start.starts_with(start))
            && (end.ends_with(other_end) || other_end.ends_with(end))
    }
}
