//! Where each field of a document stands in its text.

use std::ops::Range;

use yaml_edit::{AsYaml, SyntaxKind, YamlFile, YamlNode};

type Syntax = rowan::SyntaxNode<yaml_edit::Lang>;

pub struct Node {
    /// Without the blanks and comments around it.
    pub span: Range<usize>,
    pub shape: Shape,
}

pub enum Shape {
    Scalar,
    Alias,
    Map(Collection),
    List(Collection),
}

pub struct Collection {
    /// Written in brackets, as JSON is.
    pub is_flow: bool,
    pub entries: Vec<Entry>,
}

/// A field from its key on, or an item from its dash on.
pub struct Entry {
    pub span: Range<usize>,
    pub key: Option<String>,
    /// Just past a field's colon.
    pub after_colon: Option<usize>,
    /// `None` where nothing is written.
    pub value: Option<Node>,
}

/// The first document of the text. Syntax errors are for the manifest reader to find.
pub fn parse(text: &str) -> Option<Node> {
    let document = YamlFile::parse(text).tree().document()?;
    first_value(document.as_node()?)
}

fn first_value(parent: &Syntax) -> Option<Node> {
    parent.children().find_map(|child| node(&child))
}

fn node(syntax: &Syntax) -> Option<Node> {
    if syntax.kind() == SyntaxKind::VALUE {
        return first_value(syntax);
    }
    let collection = |is_flow, kind| Collection {
        is_flow,
        entries: syntax.children().filter(|child| child.kind() == kind).filter_map(|child| entry(&child)).collect(),
    };
    let shape = match YamlNode::from_syntax(syntax.clone())? {
        YamlNode::Scalar(_) => Shape::Scalar,
        YamlNode::Alias(_) => Shape::Alias,
        YamlNode::Mapping(map) => Shape::Map(collection(map.is_flow_style(), SyntaxKind::MAPPING_ENTRY)),
        YamlNode::Sequence(list) => Shape::List(collection(list.is_flow_style(), SyntaxKind::SEQUENCE_ENTRY)),
        YamlNode::TaggedNode(_) => first_value(syntax)?.shape,
    };
    Some(Node { span: span(syntax)?, shape })
}

fn entry(syntax: &Syntax) -> Option<Entry> {
    let key = syntax.children().find(|child| child.kind() == SyntaxKind::KEY).map(|key| {
        let scalar = key.children().find_map(YamlNode::from_syntax);
        scalar.and_then(|scalar| Some(scalar.as_scalar()?.as_string())).unwrap_or_else(|| key.to_string())
    });
    let colon = syntax.children_with_tokens().find(|child| child.kind() == SyntaxKind::COLON);
    let after_colon = colon.map(|colon| colon.text_range().end().into());
    Some(Entry { span: span(syntax)?, key, after_colon, value: first_value(syntax) })
}

fn span(syntax: &Syntax) -> Option<Range<usize>> {
    let mut tokens = syntax.descendants_with_tokens().filter_map(|child| child.into_token()).filter(|token| {
        let is_in_scalar = token.parent().is_some_and(|parent| parent.kind() == SyntaxKind::SCALAR);
        let is_filler = matches!(token.kind(), SyntaxKind::COMMENT | SyntaxKind::COMMA) && !is_in_scalar;
        !is_filler && !token.text().trim_ascii().is_empty()
    });
    let first = tokens.next()?;
    let last = tokens.last().unwrap_or_else(|| first.clone());
    Some(first.text_range().start().into()..usize::from(last.text_range().start()) + last.text().trim_ascii_end().len())
}

pub fn has_alias(text: &str) -> bool {
    yaml_edit::lex(text).iter().any(|(kind, _)| *kind == SyntaxKind::REFERENCE)
}
