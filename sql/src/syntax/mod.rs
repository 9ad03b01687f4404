//! From a query's text to the statement that DataFusion plans.

mod names;
mod shorthand;
mod size;

use datafusion::sql::sqlparser::ast::{Expr, Statement};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use ripplestream_errors::{Error, Result};

pub(crate) use self::names::{Spellings, free_name};
pub(crate) use self::shorthand::{as_query, expand, read_only};

const MAX_BYTES: usize = 1 << 20;
/// A chain of operators is a tree as deep as it is long, and trees are walked by recursion. Lists have no limit.
const MAX_OPERATORS: usize = 4000;

/// The statements of a text. Each `?` becomes the next of `$1`, `$2` and so on.
pub fn parse(text: &str) -> Result<Vec<Statement>> {
    if text.len() > MAX_BYTES {
        return Err(Error::Usage("the query is longer than 1 MiB".into()));
    }
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| unreadable(error.into(), &[]))?;
    if tokens.iter().filter(|token| may_be_operator(&token.token)).count() > MAX_OPERATORS {
        return Err(Error::Usage(format!("the query has more than {MAX_OPERATORS} operators and keywords")));
    }
    let marks =
        tokens.iter_mut().filter(|token| matches!(&token.token, Token::Placeholder(mark) if mark == "?"));
    marks.zip(1..).for_each(|(mark, number)| mark.token = Token::Placeholder(format!("${number}")));

    let statements =
        Parser::new(&GenericDialect).with_tokens_with_locations(tokens.clone()).parse_statements();
    let statements = statements.map_err(|error| unreadable(error, &tokens))?;
    size::check(&statements)?;
    Ok(statements)
}

/// An expression that we have written ourselves.
pub fn parse_expression(text: &str) -> Expr {
    let parsed = Parser::new(&GenericDialect).try_with_sql(text).and_then(|mut parser| parser.parse_expr());
    parsed.expect("our own SQL is valid")
}

fn may_be_operator(token: &Token) -> bool {
    match token {
        Token::Word(word) => word.keyword != Keyword::NoKeyword,
        Token::Whitespace(_) | Token::Comma | Token::LParen | Token::RParen => false,
        Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) => false,
        _ => true,
    }
}

fn unreadable(error: ParserError, tokens: &[TokenWithSpan]) -> Error {
    let (ParserError::TokenizerError(cause) | ParserError::ParserError(cause)) = error else {
        return Error::Usage("the query has too many levels of brackets".into());
    };
    let words =
        Vec::from_iter(tokens.iter().map(|it| &it.token).filter(|it| !matches!(it, Token::Whitespace(_))));
    let lacks_quotes = words.windows(3).any(|three| match three {
        [Token::Word(before), Token::Word(_), Token::Minus | Token::Div] => {
            matches!(before.keyword, Keyword::FROM | Keyword::JOIN)
        }
        _ => false,
    });
    let advice =
        if lacks_quotes { r#"; put a name with - or / in double quotes, as in "pump-1""# } else { "" };
    Error::Usage(format!("the query cannot be read: {cause}{advice}"))
}
