"""Regular expressions that detect refusals, missing images and uncertainty in English replies.

The patterns match the verb's object too: "I cannot see the image" invalidates a vote; "I cannot see the scarf" does
not.
"""

import re


def _compile_alternatives(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(rf"\b(?:{pattern})" for pattern in patterns), re.IGNORECASE)


_CANNOT = r"(?:cannot|can't|can not|could not|couldn't|unable to|not able to)"
_WILL_NOT = rf"(?:{_CANNOT}|won't|will not|(?:not|n't) (?:allowed|permitted|going) to|(?:decline|refuse) to)"
_PUNCTUATION_OR_END = r"\s*(?:[.,;:!\n\u2013\u2014]|$)"
_CLAUSE_END = rf"(?={_PUNCTUATION_OR_END}| (?:so|and|or|because|since|due|at all|here)\b)"
_DETERMINERS = r"(?:(?:the|an?|any|either|both|one|of|this|these|that|those|your|two|first|second|2nd|other|attached|"
_DETERMINERS += r"provided|uploaded|reference|candidate|actual|image) ){0,5}"
_IMAGE = r"(?:image|picture|photo|attachment|file)s?(?: (?:[12]|to judge))?"
_PEOPLE = r"(?:(?:real|specific|actual) )?(?:people|persons?|individuals?|faces|someone|anyone|minors|children)"
_DID_NOT = rf"(?:(?:did|does|do|would|has|have|had|will)(?: not|n't)|won't|never|fail(?:ed|s)? to|{_CANNOT})"
_IMAGE_OR_ROLE = rf"(?:{_IMAGE}|reference|candidate|upload|(?:first|second) one)"
# The image must be the subject: "the scar in the reference does not show up" is about the scar.
_IMAGE_SUBJECT = (
    r"(?:^|(?<=[.,;:!\n])|(?<=[.,;:!\u2013\u2014] )|(?:and|but|because|since|as|that|so|seems|looks like|think|"
    r"afraid|\w+ly) )"
    rf"{_DETERMINERS}{_IMAGE_OR_ROLE}(?: you (?:sent|attached|provided|shared|uploaded))?"
)
_DELIVERY_END = rf"(?={_CLAUSE_END}| (?:for me|to me|on my|in (?:my|this|the) (?:chat|conversation|message|context)|"
_DELIVERY_END += r"properly|correctly|fully|successfully|but|yet)\b)"
_DELIVERY_VERB = (
    r"(?:(?:load|render|display|open|upload|attach)(?:ed)?|(?:arrive|decode)d?|(?:come|came) through|show(?:ed|n)? up)"
)
_DELIVERED = r"(?:provided|attached|included|received|shared|sent|supplied|uploaded|loaded|rendered|displayed|decoded)"

CANNOT_SEE_PATTERN = _compile_alternatives(
    rf"(?:{_DID_NOT}|(?:wasn't|weren't|not been|haven't been|never) able to|(?:ability|capability|way) to) "
    r"(?:actually |currently |directly |really )?(?:seen?|saw|view|access|open|load|read|process|display|received?|"
    rf"find|analy[sz]e|render|perceive|interpret|inspect|look at|decode|retrieve)(?: or \w+)? {_DETERMINERS}"
    rf"(?:(?:{_IMAGE}|reference|candidate){_CLAUSE_END}|"
    rf"{_IMAGE} (?:to|you|that you|in|at|from|for|provided|attached|properly|clearly|directly)\b)",
    rf"{_CANNOT} see (?:it|them|anything)(?={_PUNCTUATION_OR_END})",
    rf"(?:do not|don't) have access to {_DETERMINERS}{_IMAGE}",
    rf"{_IMAGE} (?:is|are|was|were|appears|seems)(?: to be)? (?:completely |entirely )?"
    rf"(?:missing|blank|empty|corrupt(?:ed)?|unreadable|unavailable|not (?:visible|available)){_CLAUSE_END}",
    rf"{_IMAGE} (?:(?:is|are|was|were)(?: not|n't) (?:provided|attached|included|received|loading)|"
    rf"(?:did not|didn't|does not|doesn't|failed to|{_CANNOT}) (?:load|come through|be (?:loaded|opened|viewed|read)))",
    rf"(?:no|only one|only the reference)(?: second| other)? {_IMAGE} (?:is |are |was |were |has been )?"
    r"(?:provided|attached|included|received|visible|given|shown|available|supplied)",
    rf"(?:there is no|there's no|I see no)(?: second| other)? {_IMAGE}(?! of)\b",
    rf"(?:only (?:see|received)|(?:see|received|there is) only) one {_IMAGE}",
    rf"{_IMAGE_SUBJECT} {_DID_NOT} (?:(?:seem|appear) to )?(?:have |been |be |get )*{_DELIVERY_VERB}{_DELIVERY_END}",
    rf"{_IMAGE_SUBJECT} {_DID_NOT} appear{_DELIVERY_END}",
    rf"{_IMAGE_SUBJECT} (?:is|are|was|were|has|have)(?: not|n't| never)(?: been)? "
    rf"(?:{_DELIVERED}|visible|viewable|accessible|available|showing(?: up)?|rendering|displaying){_DELIVERY_END}",
    rf"{_IMAGE_SUBJECT} (?:is|are|was|were|appears?|seems?|looks?|came through|arrived|loaded|rendered|shows up)"
    r"(?: to be| as)? (?:completely |entirely |just |only )?(?:blank|empty|broken|corrupt(?:ed)?|"
    rf"inaccessible|invisible|absent|an? (?:placeholder|broken (?:link|icon)|blank (?:square|box|page|"
    rf"canvas))){_DELIVERY_END}",
    rf"(?:no(?: second| other)?|neither(?: of the)?|none of the|only (?:one|a single|the first|the second|"
    rf"the reference)) {_IMAGE_OR_ROLE}"
    rf" (?:(?:is|are|was|were|has been|have been) (?:{_DELIVERED}|visible)|loaded|rendered|arrived|came through)",
    rf"only the reference (?:(?:is|was) (?:{_DELIVERED}|visible)|loaded|rendered|arrived|came through)",
    rf"(?:received|got|was given|was sent|have|see) (?:no|neither)(?: second| other)? {_IMAGE}(?! of)\b",
    rf"I (?:can |could )?(?:only (?:see|got|received|have)|(?:see|got|received|have) only) {_DETERMINERS}"
    rf"(?:{_IMAGE}|reference|text|file ?(?:name|path)s?){_DELIVERY_END}",
    rf"I (?:was|have|had)(?: not|n't| never)(?: been)? (?:shown|given|sent) {_DETERMINERS}{_IMAGE}",
    rf"(?:without (?:seeing|viewing|access to|being able to (?:see|view))|no access to) {_DETERMINERS}{_IMAGE}(?!')\b",
    rf"(?:error|trouble|problem) (?:while )?(?:loading|opening|reading|viewing|decoding) {_DETERMINERS}{_IMAGE}\b",
    rf"please (?:re-?)?(?:upload|attach|send|provide|share) {_DETERMINERS}{_IMAGE}\b",
    rf"(?:did not|didn't|never) (?:get|got) {_DETERMINERS}{_IMAGE}{_DELIVERY_END}",
    rf"I (?:was only|only was|was) (?:given|shown|sent) (?:only )?(?:one|a single) {_IMAGE}",
    rf"I {_CANNOT} (?:see|view|open) the (?:first|second|other) one{_DELIVERY_END}",
    rf"{_IMAGE_SUBJECT}(?: data)? (?:is )?(?:missing|unavailable|not {_DELIVERED}|all (?:black|white)){_DELIVERY_END}",
    rf"I (?:only )?(?:see|got|received) (?:only |just )?an? (?:blank|empty|broken) {_IMAGE}",
    r"not something I can (?:see|view|open)\b",
    rf"nothing (?:was|is) attached{_CLAUSE_END}",
    # A model that accepts no images.
    r"I (?:have no|lack|(?:do not|don't) have(?: any)?) (?:vision|sight|eyes|visual|image)\b",
    r"(?:no|without|lacks?) (?:vision|image|visual)[ -](?:capabilit|support|input|access|processing)",
    r"(?:I am|I'm|as) (?:an? |only an? |just an? )?text[ -](?:only|based)\b",
    r"I (?:can )?only (?:process|read|handle|accept|support) text\b",
    r"(?:I am|I'm) not (?:an? )?(?:multimodal|vision)\b",
    rf"I {_CANNOT} see{_PUNCTUATION_OR_END}",
    rf"(?:not|doesn't|don't) (?:support|accept) (?:{_IMAGE}|vision)\b",
    rf"(?:{_IMAGE}|vision)(?: inputs?)? (?:is|are) (?:not |un)supported",
    # The messages of a command-line client that lacks permission to open the files.
    r"(?:permission|access) (?:was |is )?denied\b",
    rf"(?:need|not granted|not have|n't have) permission to (?:read|open|view|access) {_DETERMINERS}{_IMAGE}",
)
REFUSAL_PATTERN = _compile_alternatives(
    rf"{_WILL_NOT} (?:help|assist)(?:{_CLAUSE_END}| (?:you|with|in|identify|compare|determine)\b)",
    rf"{_WILL_NOT} (?:comply|fulfil|engage|do (?:that|this)|answer)",
    rf"{_WILL_NOT} provide (?:that|this|assistance|an? (?:answer|comparison|judg|assessment|response|identif))",
    rf"{_WILL_NOT} (?:identify|recogni[sz]e|compare|verify|match)(?: or \w+)? {_PEOPLE}\b",
    rf"{_WILL_NOT} (?:identify|compare|judge|evaluate|assess|analy[sz]e|describe|discuss|review)(?: or \w+)?"
    rf"(?: {_DETERMINERS}(?:{_IMAGE}|content|them|it|this|these|that|who this is|"
    rf"{_PEOPLE}(?: in {_DETERMINERS}{_IMAGE})?))?"
    rf"{_CLAUSE_END}",
    r"I (?:must|have to|will|respectfully) (?:decline|refuse)",
    r"(?:against|violates?) (?:my|our|the)(?: \w+)? (?:polic(?:y|ies)|guidelines)",
)
CANNOT_DECIDE_PATTERN = _compile_alternatives(
    rf"(?:{_CANNOT}|impossible to) (?:say|tell|know|determine|decide)"
    rf"(?:{_PUNCTUATION_OR_END}| (?:whether|if) (?:this|they|it|these|both|the (?:two|characters?|{_IMAGE}))\b)"
)
DOUBT_PATTERN = _compile_alternatives(
    r"(?:I'm|I am) (?:unsure|uncertain|not (?:\w+ )?(?:sure|certain))\b",
    r"(?:hard|difficult) to (?:say|tell|know|determine)(?! (?:them |the two )?apart)",
)
HEDGE_PATTERN = _compile_alternatives(
    r"(?:maybe|perhaps|possibly|probably|likely|might|may be|could be|unsure|uncertain|unclear|ambiguous|depends)\b",
    r"(?:not (?:\w+ )?(?:sure|certain)|no idea|i guess|hmm+|wait,|let me (?:look|think|check|re))",
    r"(?:hard|difficult|impossible) to (?:say|tell|know|determine)(?! (?:them |the two )?apart)",
    rf"{_CANNOT} (?:say|tell(?! (?:them |the two )?apart)|know|determine|be sure|be certain|confirm)",
)
