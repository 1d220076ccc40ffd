"""Each library's models as forests. A `_format` file reads trees and objectives; a `_calls` file runs the library."""
