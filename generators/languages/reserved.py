"""Names that `--name` cannot take: each language's keywords, and what the emitted code itself uses.

tests/generators/test_names.py takes candidates from our own code and from the real toolchains. Each must be
refused here or work, and the test names those that are missing.
"""

import keyword
import sys
from importlib.resources import files


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


EVERYWHERE = _words("u y scores total best predict main driver info")

PYTHON = frozenset(keyword.kwlist) | sys.stdlib_module_names

MATLAB = _words("""
    break case catch classdef continue do else elseif end end_try_catch end_unwind_protect endarguments
    endclassdef endenumeration endevents endfor endfunction endif endmethods endparfor endproperties endspmd
    endswitch endwhile for function global if otherwise parfor persistent return spmd switch try until
    unwind_protect unwind_protect_cleanup while arguments enumeration events methods properties
    Inf NaN inf nan double single zeros numel error nargout struct uint8 uint32 uint64 native2unicode typecast
    fopen fread fclose fprintf reshape size feval cell char disp isequal hex2num num2hex index round
""")
# A file hides the function of its name, even from Octave's own library. Our driver and testbench need these.
MATLAB |= _words("""
    all any base2dec ceil cellfun cellstr close columns common_size false fileparts fileread filesep find fix
    fullfile fwrite get hex2dec horzcat isa iscell iscellstr ischar iscomplex isempty isfigure ishghandle
    islogical ismember isnan isnumeric ispc isreal isrow isscalar issorted isspace issparse isvector length lookup max
    mfilename min nargin ndims num2cell ones prod regexp regexprep repelems repmat rindex rows sprintf strcat
    strchr strcmp strcmpi strfind strtrim sum tolower toupper transpose true undo_string_escapes
""")

JAVA_KEYWORDS = _words("""
    abstract assert boolean break byte case catch char class const continue default do double else enum
    extends false final finally float for goto if implements import instanceof int interface long native new
    null package private protected public return short static strictfp super switch synchronized this throw
    throws transient true try void volatile while
""")
JAVA = JAVA_KEYWORDS | _words("""
    permits record sealed var yield string object system math integer java
    illegalargumentexception illegal_argument_exception numberformatexception number_format_exception
""")

RUST = _words("""
    abstract alloc as async await become box break const continue core crate do dyn else enum extern false
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self Self
    static std struct super trait true try type typeof union unsafe unsized use virtual where while yield
    f32 f64 u8 u32 u64 usize str lib
""")

C = _words("""
    alignas alignof asm auto bool break case char const constexpr continue default do double else enum
    extern false float for goto if inline int long nullptr register restrict return short signed sizeof
    static static_assert struct switch thread_local true typedef typeof union unsigned void volatile while
    assert errno features limits math stddef stdint stdio stdlib string time
""")

CPP = C | _words("""
    and and_eq bitand bitor catch char8_t char16_t char32_t class co_await co_return co_yield compl concept
    const_cast consteval constinit decltype delete dynamic_cast explicit export friend mutable namespace new
    noexcept not not_eq operator or or_eq posix private protected public reinterpret_cast requires
    static_cast std template this throw try typeid typename using virtual wchar_t xor xor_eq
    vectors_file require_vectors read_word check_output
""")
# A namespace cannot share its name with a function, type or macro of the standard headers.
CPP |= _words(files(__package__).joinpath("cpp_globals.txt").read_text(encoding="ascii"))

_HDL_SIGNALS = _words("""
    at_most better vote sum dividend product reciprocal offset base bench bench_stream bench_pkg
    aclk aresetn s_axis_tvalid s_axis_tready s_axis_tdata m_axis_tvalid m_axis_tready m_axis_tdata
    rising_edge halves halves_t joined flags high_less high_at_most next_less rest_at_most
    advance valid has_result result_word held_word s_ready with_sign sum_bits_t digit_t defined
    to_bitvector to_stdlogicvector
    s_axis_tlast s_axis_tuser m_axis_tlast m_axis_tuser tlast_held tuser_held
""")

COMPACT_CORE = _words("""
    idle read_tree read_root fetch compare add take give state state_t next_tree walk combine
    coarse whole place inputs inputs_t fetched goes_left at_root at_leaf child split_address leaf_address
    tree_table tree_table_t tree_row tree_is_last tree_first_split tree_first_leaf
    split_table split_table_t split_row split_input split_threshold split_left split_left_is_leaf
    split_right split_right_is_leaf leaf_table leaf_table_t leaf_row leaf_sum leaf_amount to_integer
    split_kept choose decide candidate candidates candidates_t leader leading_score rom_style
""")

VERILOG = _HDL_SIGNALS | _words("""
    accept_on alias always always_comb always_ff always_latch and assert assign assume automatic before
    begin bind bins binsof bit bool break buf bufif0 bufif1 byte case casex casez cell chandle checker class
    clocking cmos config const constraint context continue cover covergroup coverpoint cross deassign
    default defparam design disable dist do edge else end endcase endchecker endclass endclocking endconfig
    endfunction endgenerate endgroup endinterface endmodule endpackage endprimitive endprogram endproperty
    endsequence endspecify endtable endtask enum event eventually expect export extends extern final
    first_match for force foreach forever fork forkjoin function generate genvar global highz0 highz1 if iff
    ifnone ignore_bins illegal_bins implements implies import incdir include initial inout input inside
    instance int integer interconnect interface intersect join join_any join_none large let liblist library
    local localparam logic longint macromodule mailbox matches medium modport module nand negedge nettype new
    nexttime nmos nor noshowcancelled not notif0 notif1 null or output package packed parameter pmos posedge
    primitive priority process program property protected pull0 pull1 pulldown pullup pulsestyle_ondetect
    pulsestyle_onevent pure rand randc randcase randsequence rcmos real realtime ref reg reject_on release
    repeat restrict return rnmos rpmos rtran rtranif0 rtranif1 s_always s_eventually s_nexttime s_until
    s_until_with scalared semaphore sequence shortint shortreal showcancelled signed small soft solve specify
    specparam static std string strong strong0 strong1 struct super supply0 supply1 sync_accept_on
    sync_reject_on table tagged task this throughout time timeprecision timeunit tran tranif0 tranif1 tri tri0
    tri1 triand trior trireg type typedef union unique unique0 unsigned until until_with untyped use uwire
    var vectored virtual void wait wait_order wand weak weak0 weak1 while wildcard wire with within wor wreal
    xnor xor wone TOP
""")

VHDL = _HDL_SIGNALS | _words("""
    abs access after alias all and architecture array assert assume assume_guarantee attribute begin block
    body buffer bus case component configuration constant context cover default disconnect downto else elsif
    end entity exit fairness file for force function generate generic group guarded if impure in inertial
    inherit inout is label library linkage literal loop map mod nand new next nor not null of on open or others
    out package parameter port postponed procedure process property protected pure range record register
    reject release rem report restrict restrict_guarantee return rol ror select sequence severity shared signal
    sla sll sra srl strong subtype then to transport type unaffected units until use variable vmode vprop
    vunit wait when while with xnor xor
    boolean ieee integer natural numeric_std resize rtl shift_left signed std std_logic std_logic_1164
    std_logic_vector to_signed to_unsigned unsigned work true false value limit result digit first second
    choice candidate fixed_t sum_t class_t choice_t candidate_t amount otherwise winner sampling_time_ns
""")

ST = _words("""
    abs abstract acos action add and any array asin at atan bool by byte case char class concat configuration
    constant continue cos ctd ctu ctud date date_and_time delete dint div do dt dword else elsif en end
    end_action
    end_case end_configuration end_for end_function end_function_block end_if end_program end_repeat
    end_resource end_step end_struct end_transition end_type end_var end_while eno eq exit exp expt extends
    f_edge f_trig false final find for from function function_block ge gt if implements initial_step insert
    int interface internal interval ldate ldt le left len limit lint ln log lreal lt ltime ltod lword max method
    mid min mod move mul mux namespace ne non_retain not null of on or override priority private program
    protected public r_edge r_trig read_only read_write real ref ref_to repeat replace resource retain return
    right rol ror rs sel shl shr sin single sint sqrt sr step string struct sub super tan task then this time
    time_of_day to tod tof ton tp transition true trunc type udint uint ulint until using usint var var_access
    var_config var_external var_global var_in_out var_input var_output var_temp wchar while with word wstring xor
    feature_names class_labels sampling_time next_row class_index core
    done passed verdict samples_passed output_index expected got vectors next_word feature_index
    high_word low_word exponent magnitude
    tree_index split_index child_code leaf_index term_index split_threshold goes_left check_inputs invalid_input
    is_missing known_u input_kind
    x_bits x_copy sampling_time_seconds root_table feature_table threshold_table left_table right_table score_table
    amount_table first_leaf_table first_term_table threshold_rest amount_rest scale_shift scale_divisor
    adr andn bitadr cal calc calcn indexof jmp jmpc jmpcn ld ldn orn params persistent pointer r reference ret retc
    retcn s sizeof st stn var_stat xorn
""")
