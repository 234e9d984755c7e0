//! What Python's own error messages say about the statement that raised them.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The part of a statement that a message is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Callee,
    /// What the attribute `name` was asked of.
    Owner,
    /// What stands before `[`.
    Container,
    /// What stands after `in`.
    Searched,
    Iterable,
    /// The argument of `len`.
    Measured,
    /// The sides of the operator `sign`, whose types are `left` and `right`.
    Sides,
    Divisor,
    Unknown,
}

pub struct PythonError {
    pattern: &'static str,
    pub operand: Operand,
    /// `{it}` stands for the operand, and `${group}` for a group of the pattern, in all three texts.
    pub meaning: &'static str,
    pub title: &'static str,
    pub advice: &'static str,
}

const FOLLOW: &str = "Find where the value is made";
const FIND_THE_NONE: &str = "Follow it back to an option that was left out, a branch that did not set it, or a function with no \
                             `return`. If None is allowed here, test for it first.";
const WRONG_TYPE: &str = "Print `type(...)` of {it} just before this line, and follow it back to the assignment or \
                          `return` that gave it that type.";

/// The first row that fits is taken.
const ERRORS: &[PythonError] = &[
    PythonError {
        pattern: r"^[\w.]*AttributeError: '(?<type>\w+)' object has no attribute '(?<name>_non_persistent_buffers_set|recompute_scale_factor|approximate|padding_mode|_\w+_hooks\w*)'",
        operand: Operand::Owner,
        meaning: "This `${type}` was pickled whole under another PyTorch, and lacks `${name}`, which this one \
                 expects.",
        title: "Load the weights, and not the object",
        advice: "Build the model from its code and load a `state_dict`, or use the PyTorch that saved the file.",
    },
    PythonError {
        pattern: r"^AttributeError: '(?<type>\w+Tokenizer)' object has no attribute '(?<name>sp_model|sp_tokenizer|tokenizer|encoder)'",
        operand: Operand::Owner,
        meaning: "`${type}` sets `${name}` after `super().__init__()`, which has needed it since transformers 4.34.",
        title: "Update the tokenizer's code",
        advice: "Take the model's newest tokenizer file, move `super().__init__()` to the end of its constructor, \
                 or install `transformers<4.34`.",
    },
    PythonError {
        pattern: r"^AttributeError: 'dict' object has no attribute '(?<name>shape|size|dim|float|view|device|dtype|mean|backward)'",
        operand: Operand::Owner,
        meaning: "{it} is a dict, and `${name}` belongs to tensors.",
        title: "Take the tensor out of the dict",
        advice: "A whole batch or result was passed where one of its entries belongs. Index it by its key, or \
                 unpack it with `**`.",
    },
    PythonError {
        pattern: r"^AttributeError: 'dict' object has no attribute '(?<name>\w+)'",
        operand: Operand::Owner,
        meaning: "{it} is a plain dict, whose keys are not attributes.",
        title: "Index it by its key",
        advice: "Write `[\"${name}\"]`, or wrap the dict in `argparse.Namespace(**...)`.",
    },
    PythonError {
        pattern: r"^AttributeError: 'NoneType' object has no attribute '(?<name>\w+)'",
        operand: Operand::Owner,
        meaning: "{it} is None, so it has no `${name}`.",
        title: "Find why it is None",
        advice: FIND_THE_NONE,
    },
    PythonError {
        pattern: r"^TypeError: argument of type 'NoneType' is not",
        operand: Operand::Searched,
        meaning: "{it} is None, and is used as a container.",
        title: "Find why it is None",
        advice: FIND_THE_NONE,
    },
    PythonError {
        pattern: r"^TypeError: 'NoneType' object (?:is not subscriptable|does not support item)",
        operand: Operand::Container,
        meaning: "{it} is None, and is used as a container.",
        title: "Find why it is None",
        advice: FIND_THE_NONE,
    },
    PythonError {
        pattern: r"^TypeError: 'int' object is not iterable",
        operand: Operand::Iterable,
        meaning: "{it} is a number, and a loop or a call needs several values there.",
        title: "Loop over `range(...)`",
        advice: "To count up to a number, write `range(n)`. Where a size or a list belongs, write `[n]` or `(n,)`.",
    },
    PythonError {
        pattern: r"^TypeError: cannot unpack non-iterable (?<type>[\w.]+) object",
        operand: Operand::Iterable,
        meaning: "{it} is one value, of type `${type}`, and the line takes it apart into several.",
        title: "Take it as one value",
        advice: "Assign it to one name, or have it give all the values that this line expects.",
    },
    PythonError {
        pattern: r"^\w+Error: .*(?:'|not )Generate\w*Output\b",
        operand: Operand::Owner,
        meaning: "What `generate` returned is an object with several fields, and is used as a tensor.",
        title: "Take the token ids from it",
        advice: "Write `.sequences` after it, or pass `return_dict_in_generate=False`.",
    },
    PythonError {
        pattern: r"^AttributeError: '(?:\w*ConfigDict|EasyDict|CfgNode|DictConfig)' object has no attribute '(?<name>\w+)'",
        operand: Operand::Owner,
        meaning: "The configuration {it} has no `${name}` at this level.",
        title: "Add the key, or read it where it is",
        advice: "Search the configuration for `${name}`. A file that was written for another release of the code \
                 may have it under another section or name.",
    },
    PythonError {
        pattern: r"^AttributeError: 'list' object has no attribute '(?<name>cpu|shape|size|dim|float|long|view|mean|detach|device|unsqueeze|tolist|numpy)'",
        operand: Operand::Owner,
        meaning: "{it} is a list, and `${name}` belongs to tensors and arrays.",
        title: "Make a tensor of the list",
        advice: "Use `torch.stack` or `torch.cat` on a list of tensors, and `torch.tensor` on numbers. If it is a \
                 batch or a model's result, take the item that you need.",
    },
    PythonError {
        pattern: r"^AttributeError: 'tuple' object has no attribute '(?<name>cpu|shape|size|dim|float|view|mean|detach|device|backward|item|log_softmax|dtype|argmax|permute|reshape)'",
        operand: Operand::Owner,
        meaning: "{it} is a tuple, and `${name}` belongs to tensors.",
        title: "Take the tensor out of the tuple",
        advice: "The layer or function before this returned several values. Unpack them, or take `[0]`. A comma at \
                 the end of an assignment makes a tuple too.",
    },
    PythonError {
        pattern: r"^TypeError: '(?:builtin_function_or_)?method' object is not iterable",
        operand: Operand::Iterable,
        meaning: "{it} is a method, and was used without being called.",
        title: "Call the method",
        advice: "Add its round brackets, as in `size()` and `items()`.",
    },
    PythonError {
        pattern: r"^TypeError: '(?:builtin_function_or_)?method' object is not subscriptable",
        operand: Operand::Container,
        meaning: "{it} is a method, and was used without being called.",
        title: "Call the method",
        advice: "Add its round brackets, as in `size()` and `items()`.",
    },
    PythonError {
        pattern: r"^TypeError: 'DataLoader' object is not (?:subscriptable|an iterator)",
        operand: Operand::Unknown,
        meaning: "A `DataLoader` can only be looped over.",
        title: "Take a batch from its iterator",
        advice: "Write `next(iter(loader))`, or index `loader.dataset` for one sample.",
    },
    PythonError {
        pattern: r"^AttributeError: '(?:collections\.)?OrderedDict' object has no attribute '(?<name>eval|train|to|cuda|parameters|state_dict)'",
        operand: Operand::Owner,
        meaning: "{it} is a state dict, which holds weights and is no model.",
        title: "Load the weights into a model",
        advice: "Build the model, and call `model.load_state_dict(torch.load(path))`.",
    },
    PythonError {
        pattern: r"^AttributeError: '_IncompatibleKeys' object has no attribute '(?<name>\w+)'",
        operand: Operand::Owner,
        meaning: "{it} is what `load_state_dict` returns, which is a list of keys and not the model.",
        title: "Do not keep the result of the load",
        advice: "`load_state_dict` changes the model in place. Call it on a line of its own.",
    },
    PythonError {
        pattern: r"^AttributeError: '(?:int|float)' object has no attribute '(?<name>backward|item|detach|cpu)'",
        operand: Operand::Owner,
        meaning: "{it} is a Python number, and not a tensor.",
        title: "Keep the tensor",
        advice: "Either `.item()` was called on it earlier, or it is a sum that began as 0 and to which nothing was \
                 added.",
    },
    PythonError {
        pattern: r"^AttributeError: 'numpy\.\w+' object has no attribute '(?<name>to|cuda|cpu|detach|float|long|permute|unsqueeze|dim|numpy|contiguous)'",
        operand: Operand::Owner,
        meaning: "{it} is NumPy's, and `${name}` is a method of tensors.",
        title: "Make a tensor of it",
        advice: "Convert it with `torch.as_tensor`, or drop the call if an array is what you want.",
    },
    PythonError {
        pattern: r"^AttributeError: 'Tensor' object has no attribute '(?<name>astype|copy)'",
        operand: Operand::Owner,
        meaning: "{it} is a tensor, and `${name}` is a method of NumPy's arrays.",
        title: "Use the tensor's own method",
        advice: "Write `.to(dtype)` for `astype`, and `.clone()` for `copy`.",
    },
    PythonError {
        pattern: r"^TypeError: 'module' object is not callable",
        operand: Operand::Callee,
        meaning: "{it} is a module, and was called as if it were a class or a function.",
        title: "Import the class, and not its file",
        advice: "Where a file and its class share a name, the package gives the file. Write `from package.name import \
                 name`, in the package's `__init__.py` if the class is looked up there.",
    },
    PythonError {
        pattern: r"^TypeError: '(?<type>[\w.]+)' object is not callable",
        operand: Operand::Callee,
        meaning: "{it} is of type `${type}`, which cannot be called.",
        title: "Drop the brackets, or rename the variable",
        advice: "Either it is a plain attribute, as `shape` is, or a variable has taken the name of a function.",
    },
    PythonError {
        pattern: r"^AttributeError: 'Namespace' object has no attribute '(?<name>\w+)'",
        operand: Operand::Owner,
        meaning: "{it} holds parsed options, and `${name}` is not one of them.",
        title: "Declare the option, or read one that exists",
        advice: "The parser needs `add_argument(\"--${name}\")`. Options that were restored from an older checkpoint \
                 lack those that have been added since.",
    },
    PythonError {
        pattern: r"^[\w.]*AttributeError: '(?<type>[\w.]+)' object has no attribute '(?<name>\w+)'",
        operand: Operand::Owner,
        meaning: "{it} is of type `${type}`, and has no `${name}`.",
        title: "Check the type, and then the name",
        advice: "If {it} should not be of type `${type}`, follow it back to where it is made. If it should, `${name}` \
                 is misspelt, or is set only by code that has not run yet.",
    },
    PythonError {
        pattern: r"^TypeError: '(?<type>[\w.]+)' object (?:is not subscriptable|does not support item assignment)",
        operand: Operand::Container,
        meaning: "{it} is of type `${type}`, on which `[...]` does not work here.",
        title: FOLLOW,
        advice: WRONG_TYPE,
    },
    PythonError {
        pattern: r"^TypeError: (?<type>list|tuple) indices must be integers or slices, not tuple",
        operand: Operand::Container,
        meaning: "{it} is a ${type}, and is indexed in several dimensions as a tensor would be.",
        title: "Index the tensor",
        advice: "Take the tensor out of it first, or make one of it with `torch.stack` or `np.array`.",
    },
    PythonError {
        pattern: r"^TypeError: (?<type>list|tuple|string) indices must be integers",
        operand: Operand::Container,
        meaning: "{it} is a ${type}, which takes only whole numbers as its index.",
        title: "Check the container and its index",
        advice: "If the index is a key, a dict was expected: a loop over a dict gives its keys, and a batch may be a \
                 list. If it is a number, `/` makes a float and `//` does not.",
    },
    PythonError {
        pattern: r"^TypeError: '(?<type>[\w.]+)' object is not iterable",
        operand: Operand::Iterable,
        meaning: "{it} is of type `${type}`, where several values are expected.",
        title: FOLLOW,
        advice: WRONG_TYPE,
    },
    PythonError {
        pattern: r"^TypeError: object of type '(?<type>[\w.]+)' has no len",
        operand: Operand::Measured,
        meaning: "{it} is of type `${type}`, which has no length.",
        title: FOLLOW,
        advice: WRONG_TYPE,
    },
    PythonError {
        pattern: r"^TypeError: (?:unsupported operand type\(s\) for |')(?<sign>[-+*/%@<>=&|]+)(?: or pow\(\))?(?::|' not supported between instances of) '(?<left>[\w.]+)' and '(?<right>[\w.]+)'",
        operand: Operand::Sides,
        meaning: "`${sign}` was given `${left}` on its left and `${right}` on its right.",
        title: "Convert the value where it is read",
        advice: "Values from the command line, the environment and some YAML spellings are strings, and an option \
                 that was left out is None. Print both sides to see which is not what you meant.",
    },
    PythonError {
        pattern: r"^IndexError: (?:list|tuple|string)(?: assignment)? index out of range",
        operand: Operand::Container,
        meaning: "{it} is shorter than its index needs.",
        title: "Find why it has too few items",
        advice: "Print the length of {it} and the index. If the index counts another collection, the two have come \
                 apart: look for a filter, a search that found nothing, or a dropped last batch.",
    },
    PythonError {
        pattern: r"^KeyError: (?<key>'[^'\s]{1,80}'|-?\d+)$",
        operand: Operand::Container,
        meaning: "{it} has no key ${key}.",
        title: "Compare the key with those that exist",
        advice: "Print the keys of {it} just before this line. Look for another spelling, another level of nesting, \
                 or a number where the keys are strings.",
    },
    PythonError {
        pattern: r"^ZeroDivisionError",
        operand: Operand::Divisor,
        meaning: "{it} is zero.",
        title: "Find why it is zero",
        advice: "A count is zero when its loop never ran, as over an empty split or a loader whose only batch was \
                 dropped. `//` gives zero when the left side is the smaller.",
    },
    PythonError {
        pattern: r"^ValueError: (?:too many|not enough) values to unpack \(expected (?<count>\d+)",
        operand: Operand::Iterable,
        meaning: "The line takes ${count} values from {it}, which gives another number.",
        title: "Take as many values as there are",
        advice: "Print what is unpacked. A shape has one value for each dimension, a dict gives its keys, and a \
                 loader gives what `__getitem__` or the collate function returns.",
    },
    PythonError {
        pattern: r"^ValueError: (?:could not convert string to float|invalid literal for int\(\) with base \d+): (?<text>.{1,160})",
        operand: Operand::Unknown,
        meaning: "The text ${text} was met where a number is expected.",
        title: "Find where that text comes from",
        advice: "Search the data and the options for it. A header row, an empty field and a label that is a word are \
                 the usual sources.",
    },
    PythonError {
        pattern: r"^TypeError: (?<function>[\w.<>]+)\(\) missing \d+ required [\w -]+: (?<names>.{1,200})",
        operand: Operand::Unknown,
        meaning: "`${function}` was called without ${names}.",
        title: "Pass what the def asks for",
        advice: "Add ${names} to the call, or give it a default. If `self` is missing, the class was used where an \
                 instance of it belongs.",
    },
    PythonError {
        pattern: r"^TypeError: (?<function>[\w.<>]+)\(\) takes (?<takes>(?:from \d+ to )?\d+) positional arguments? but (?<given>\d+) ",
        operand: Operand::Unknown,
        meaning: "`${function}` was given ${given} arguments and takes ${takes}. For a method, both counts include `self`.",
        title: "Compare the call with the def",
        advice: "Remove the extra argument, or add its parameter. One too many often means that the `def` of a \
                 method lacks `self`. If both sides are in libraries, their versions do not match.",
    },
    PythonError {
        pattern: r"^TypeError: (?<function>\w+)\(\): argument '(?<name>\w+)'[^\n]* must be Tensor, not str$",
        operand: Operand::Unknown,
        meaning: "`${function}` was given a string as its `${name}`.",
        title: "Take the model's output by name",
        advice: "Unpacking a Transformers output or a dict gives its keys. Write `output.pooler_output` or \
                 `batch[key]`, or pass `return_dict=False`.",
    },
    PythonError {
        pattern: r"^TypeError: (?<function>\w+)\(\): argument '(?<name>\w+)'[^\n]* must be (?<wanted>[\w. ]+), not (?<type>[\w.]+)",
        operand: Operand::Unknown,
        meaning: "`${function}` takes ${wanted} as its `${name}`, and was given `${type}`.",
        title: "Pass the tensor itself",
        advice: "Take it out of the tuple or output object that the layer before returned, convert an array or a \
                 list with `torch.as_tensor`, and give `cat` and `stack` one list.",
    },
    PythonError {
        pattern: r"^TypeError: (?<function>\w+)\(\) received an invalid combination of arguments - got \((?<types>[^)]*)\)",
        operand: Operand::Unknown,
        meaning: "`${function}` does not take arguments of these types: ${types}.",
        title: "Find the argument of the wrong type",
        advice: "A size must be an `int`, and `/` makes a float. An input must be a tensor, and not an array, a \
                 list, a tuple or None.",
    },
    PythonError {
        pattern: r"^TypeError: (?:'(?:float|numpy\.float\d+)' object cannot be interpreted as an integer|slice indices must be integers)",
        operand: Operand::Unknown,
        meaning: "A count or an index is not a whole number.",
        title: "Make it a whole number",
        advice: "Write `//` for `/`, or wrap it in `int(...)`. A value such as `1e4` is a float too.",
    },
    PythonError {
        pattern: r#"^TypeError: can only concatenate (?<left>\w+) \(not "(?<right>[\w.]+)"\)"#,
        operand: Operand::Unknown,
        meaning: "`+` was given `${left}` on its left and `${right}` on its right.",
        title: "Convert one side",
        advice: "To build a name, use an f-string. If the left side should be a number, convert it where it is \
                 read.",
    },
    PythonError {
        pattern: r"^TypeError: (?<function>[\w.<>]+)\(\) got multiple values for (?:keyword )?argument '(?<name>\w+)'",
        operand: Operand::Unknown,
        meaning: "`${function}` was given `${name}` twice.",
        title: "Pass it once",
        advice: "A positional argument or a `**` dict fills it too. If the order of a library's parameters has \
                 changed, pass them all by name.",
    },
    PythonError {
        pattern: r"^(?:NameError|UnboundLocalError): (?:cannot access )?(?:name|(?:local|free) variable) '(?<name>\w+)'",
        operand: Operand::Unknown,
        meaning: "`${name}` has no value at this line.",
        title: "Assign or import it on every path",
        advice: "It is misspelt, or its import or assignment is in a branch, a loop or a `try` that did not run. In \
                 a library, that is often the import of an optional package which is missing.",
    },
    PythonError {
        pattern: r"^(?:ValueError: (?:max|min)\(\) (?:arg is an empty sequence|iterable argument is empty)|\w+: .*(?:expected a non-empty list of Tensors|expects a non-empty TensorList)|ValueError: need at least one array to)",
        operand: Operand::Unknown,
        meaning: "The list that this call was given is empty.",
        title: "Find why nothing was collected",
        advice: "A search for files found none, a filter kept none, or the loop that fills it never ran.",
    },
    PythonError {
        pattern: r"^RuntimeError: (?:dictionary|OrderedDict) (?:changed size|keys changed|mutated) during iteration",
        operand: Operand::Unknown,
        meaning: "A loop adds or removes keys of the dict that it runs over.",
        title: "Loop over a copy",
        advice: "Write `for key in list(mapping)`, or build a new dict.",
    },
    PythonError {
        pattern: r"^TypeError: Can't instantiate abstract class (?<class>\w+) with.* abstract methods? (?<names>.{1,200})",
        operand: Operand::Unknown,
        meaning: "`${class}` does not define ${names}, which its base class requires.",
        title: "Define what the base class requires",
        advice: "If the base is a library's, a newer release may have added or renamed the method.",
    },
    PythonError {
        pattern: r"^ValueError: setting an array element with a sequence",
        operand: Operand::Unknown,
        meaning: "The rows of this array have different lengths.",
        title: "Pad the rows, or keep a list",
        advice: "Join batches with `np.concatenate`, since the last is shorter. Before 1.24, NumPy made an array of \
                 objects here.",
    },
    PythonError {
        pattern: r"^TypeError: can't convert np\.ndarray of type numpy\.(?<type>object_|str_)",
        operand: Operand::Unknown,
        meaning: "The array holds `${type}`, and a tensor takes only numbers.",
        title: "Make every column a number",
        advice: "Look for a column of text or of mixed types, or rows of different lengths. Encode or drop it, and \
                 call `.astype(np.float32)`.",
    },
    PythonError {
        pattern: r"^ValueError: I/O operation on closed file",
        operand: Operand::Unknown,
        meaning: "The file was used after it was closed.",
        title: "Keep the use inside the `with`",
        advice: "Indent this line into the block that opens the file, or open it again.",
    },
    PythonError {
        pattern: r"^ImportError: cannot import name '(?<name>\w+)' from partially initialized module '(?<module>[\w.]+)'",
        operand: Operand::Unknown,
        meaning: "`${module}` is imported again while its own imports are running, and has no `${name}` yet.",
        title: "Break the circle of imports",
        advice: "Move one of the two imports into the function that needs it, or move what they share into a third \
                 file.",
    },
    PythonError {
        pattern: r"^ImportError: cannot import name '(?<name>\w+)' from '(?<module>[\w.]+)'",
        operand: Operand::Unknown,
        meaning: "`${module}` was found, and has no `${name}`.",
        title: "Look for the name in the file that the message shows",
        advice: "If it is not there, it was renamed, or that is another release or another package of the same \
                 name. If its import there is inside a `try`, run that import alone to see the error that is \
                 hidden.",
    },
    PythonError {
        pattern: r"^TypeError: expected Tensor as element \d+ in argument \d+, but got (?<type>[\w.]+)",
        operand: Operand::Unknown,
        meaning: "`stack` and `cat` take tensors, and the list holds a `${type}`.",
        title: "Make tensors of the items",
        advice: "Build it with `torch.tensor(items)`, or convert each item. A Hugging Face data set gives lists \
                 unless its format is set to `torch`.",
    },
    PythonError {
        pattern: r"^TypeError: (?<function>[\w.]+)\(\) takes no keyword arguments",
        operand: Operand::Unknown,
        meaning: "`${function}` takes its arguments by position only.",
        title: "Drop the keyword",
        advice: "Pass the value alone, or move the keyword to the call that it was meant for.",
    },
    PythonError {
        pattern: r"^AttributeError: Can't get attribute '(?<name>\w+)' on <module '(?<module>[\w.]+)'",
        operand: Operand::Unknown,
        meaning: "A pickled object asks for `${module}.${name}`, which is not there.",
        title: "Read it with the code that wrote it",
        advice: "Use the release of `${module}` that wrote the file, or define `${name}` there before the load.",
    },
    PythonError {
        pattern: r"^ValueError: (?:Cannot take a larger sample than population|Sample larger than population)",
        operand: Operand::Unknown,
        meaning: "More items were asked for than there are to draw from.",
        title: "Bound the sample by what there is",
        advice: "Draw `min(count, len(items))`, or draw with replacement.",
    },
    PythonError {
        pattern: r"^ValueError: Classification metrics can't handle a mix of (?<left>[\w-]+) and (?<right>[\w-]+) targets",
        operand: Operand::Unknown,
        meaning: "The metric was given ${left} labels and ${right} predictions.",
        title: "Pass class numbers on both sides",
        advice: "Turn scores into classes with `argmax(-1)` or a threshold.",
    },
    PythonError {
        pattern: r"^TypeError: (?:cannot use '\w+' as .*)?unhashable type: '(?<type>[\w.]+)'",
        operand: Operand::Unknown,
        meaning: "A `${type}` was used as a dict's key or put in a set.",
        title: "Use a tuple, or correct the dict",
        advice: "`{a, b}` is a set, where `{a: b}` may be meant. To look up several keys, loop over them.",
    },
    PythonError {
        pattern: r"^TypeError: \w+\(\): argument 'size' .*(?:but got|type) (?<type>float|str|NoneType|list|tuple)",
        operand: Operand::Unknown,
        meaning: "One of the sizes is a `${type}`, and not an `int`.",
        title: "Make each size a whole number",
        advice: "Write `//` for `/`, give the option `type=int`, and see that the arguments are in the right order.",
    },
    PythonError {
        pattern: r"^RuntimeError: (?:only Tensors of floating point(?: and complex)? dtype can require|.*Expected a floating point or complex tensor)",
        operand: Operand::Unknown,
        meaning: "The tensor holds integers, and this needs floating-point values.",
        title: "Cast it first",
        advice: "Call `.float()` on it, or write its numbers with a decimal point.",
    },
    PythonError {
        pattern: r#"^KeyError: "(?:None of \[Index\()?(?<names>\[[^\]]*\]).* (?:are in the \[columns\]|not in index|not found in axis)"#,
        operand: Operand::Unknown,
        meaning: "The table has no column ${names}.",
        title: "Compare the name with the table's columns",
        advice: "Print `.columns`. Look for another spelling, a space in the header, or a file that was read with \
                 the wrong separator.",
    },
    PythonError {
        pattern: r"^TypeError: (?:expected str, bytes or os\.PathLike object|expected string or bytes-like object|stat: path should be string)(?:.*(?:not|got) '?(?<type>[\w.]+))?",
        operand: Operand::Unknown,
        meaning: "A path or a text is expected, and the value is of another type.",
        title: "Pass a string",
        advice: "An option that was left out is None, an empty cell is NaN, and a number or a list needs \
                 converting.",
    },
    PythonError {
        pattern: r"^TypeError: unsupported format string passed to (?<type>[\w.]+)\.__format__",
        operand: Operand::Unknown,
        meaning: "A value of type `${type}` was given a number's format, such as `:.4f`.",
        title: "Format a single number",
        advice: "Take the number out of it: a function may now return several values, or None.",
    },
    PythonError {
        pattern: r"^\w+Error: (?:At least one stride in the given numpy array is negative|some of the strides of a given numpy array are negative)",
        operand: Operand::Unknown,
        meaning: "The array was flipped, by `np.flip` or `[::-1]`, and a tensor cannot share such a view.",
        title: "Copy the array first",
        advice: "Write `array.copy()` or `np.ascontiguousarray(array)` before it becomes a tensor.",
    },
    PythonError {
        pattern: r"^RuntimeError: random_ expects 'from' to be less than 'to'",
        operand: Operand::Unknown,
        meaning: "`randint` was given an empty range. Where it picks positions in the data, the data is empty or \
                 shorter than one sample.",
        title: "Check the length of the data",
        advice: "Print the upper bound. Prepare the data again if it is empty, or lower the block size.",
    },
    PythonError {
        pattern: r"^(?:Syntax|Indentation|Tab)Error",
        operand: Operand::Unknown,
        meaning: "Python could not parse the file of the last frame.",
        title: "Look at that line and the one before it",
        advice: "An unclosed bracket shows a line late. If the file is a library's, it was edited by hand or is \
                 written for a newer Python than the job's.",
    },
    PythonError {
        pattern: r"^StopIteration$",
        operand: Operand::Unknown,
        meaning: "`next` was called on an iterator that has nothing left.",
        title: "Find why it is empty",
        advice: "A loader must be started again after each epoch, and `parameters()` is empty in a replica of \
                 `nn.DataParallel`.",
    },
    PythonError {
        pattern: r"^RecursionError",
        operand: Operand::Unknown,
        meaning: "A function goes on calling itself.",
        title: "Look at the frames that repeat",
        advice: "A `__getattr__` or a property that reads its own name does this, and so does a module that holds \
                 its parent as an attribute.",
    },
    PythonError {
        pattern: r"^\S+: .*\balready (?:been )?(?<done>patched|registered|initiali[sz]ed|started|set|applied)\b",
        operand: Operand::Unknown,
        meaning: "Something that can be ${done} only once was ${done} twice.",
        title: "Find the earlier call",
        advice: "The traceback shows only the second. The first may be an option of another call, or the same line \
                 reached before, as in a loop or a module that is imported under two names.",
    },
];

/// The row that fits `Class: message`, and what its pattern captured.
pub fn read(headline: &str) -> Option<(&'static PythonError, Captures<'_>)> {
    static PATTERNS: LazyLock<Vec<Regex>> =
        LazyLock::new(|| ERRORS.iter().map(|it| Regex::new(it.pattern).expect("the pattern is valid")).collect());
    ERRORS.iter().zip(PATTERNS.iter()).find_map(|(error, pattern)| Some((error, pattern.captures(headline)?)))
}
